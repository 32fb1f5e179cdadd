import { Code, Table, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Bell, ScrollText } from "lucide-react";
import { POLL_MS } from "../api/cache";
import { readEvents, readLogs } from "../api/units";
import { Empty } from "./Empty";
import { moment } from "./format";
import { Problem } from "./Problem";
import { Prose } from "./Prose";

export function Logs({ name }: { name: string }) {
  const { data, error } = useQuery({
    queryKey: ["logs", name],
    queryFn: () => readLogs(name),
    refetchInterval: POLL_MS,
  });
  if (error) return <Problem m="md">{error.message}</Problem>;
  if (data?.length === 0) return <Empty icon={ScrollText} title="Nothing has been logged" />;
  return (
    // A reversed column starts at its end, and stays there as lines come.
    <Code
      block
      role="log"
      aria-label="Log"
      tabIndex={0}
      bg="none"
      p="md"
      mah={480}
      display="flex"
      style={{ flexDirection: "column-reverse", whiteSpace: "pre-wrap" }}
    >
      <div>{data?.join("\n")}</div>
    </Code>
  );
}

export function Events({ name }: { name: string }) {
  const { data, error } = useQuery({
    queryKey: ["events", name],
    queryFn: () => readEvents(name),
    refetchInterval: POLL_MS,
  });
  if (error) return <Problem m="md">{error.message}</Problem>;
  if (data?.length === 0) return <Empty icon={Bell} title="There are no recent Events" />;
  const body = data?.map(({ time, type, reason, message }) => [
    <Text inherit textWrap="nowrap">
      {time && moment(time)}
    </Text>,
    <Text inherit c={type === "Warning" ? "var(--bad)" : undefined}>
      {type}
    </Text>,
    reason,
    <Text inherit style={{ whiteSpace: "pre-wrap", overflowWrap: "anywhere" }}>
      <Prose>{message}</Prose>
    </Text>,
  ]);
  return (
    <Table
      aria-label="Events"
      horizontalSpacing="md"
      data={{ head: ["Time (UTC)", "Type", "Reason", "Message"], body }}
    />
  );
}
