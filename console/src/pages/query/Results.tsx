import { Button, Center, Group, Loader, Menu, SegmentedControl, Text } from "@mantine/core";
import { useMutation, type UseMutationResult } from "@tanstack/react-query";
import { Download, Rows3 } from "lucide-react";
import { useState } from "react";
import { type Answer, fetchWholeAnswer, FORMATS, type Question } from "../../api/queries";
import { download } from "../../ui/download";
import { Empty } from "../../ui/Empty";
import { counted, exact } from "../../ui/format";
import { Grid } from "../../ui/Grid";
import { Problem } from "../../ui/Problem";
import { ResultChart } from "./ResultChart";

export function Results({ query }: { query: UseMutationResult<Answer, Error, Question> }) {
  const [view, setView] = useState("Grid");
  if (query.isIdle)
    return (
      <Empty
        icon={Rows3}
        title="Rows show here"
        hint="Write a query and run it, or click a table to see its first rows."
      />
    );
  if (query.isPending)
    return (
      <Center h="100%">
        <Loader size="sm" role="status" aria-label="Running" />
      </Center>
    );
  if (query.isError) return <Problem m="md">{query.error.message}</Problem>;
  const { columns, rows, isCut, milliseconds } = query.data;
  return (
    <>
      <Group className="bar" gap="sm" py={6}>
        <SegmentedControl size="xs" aria-label="View" data={["Grid", "Chart"]} value={view} onChange={setView} />
        <Text role="status" size="xs" c={isCut ? "var(--wait)" : "dimmed"} mr="auto">
          {isCut
            ? `The first ${counted(rows.length, "row")}. A download has them all.`
            : `${counted(rows.length, "row")} in ${exact(Math.round(milliseconds))} ms`}
        </Text>
        <DownloadMenu question={query.variables} />
      </Group>
      {view === "Grid" ? (
        <Grid label="Results" columns={columns} rows={rows} />
      ) : (
        <ResultChart columns={columns} rows={rows} />
      )}
    </>
  );
}

/** The server writes the file, by running the query again. */
function DownloadMenu({ question }: { question: Question }) {
  const fetching = useMutation({
    mutationFn: async ({ accept, extension }: typeof FORMATS.CSV) =>
      download(`query.${extension}`, await fetchWholeAnswer(question, accept)),
    meta: { failure: "Not downloaded" },
  });
  return (
    <Menu position="bottom-end">
      <Menu.Target>
        <Button variant="default" leftSection={<Download />} loading={fetching.isPending}>
          Download
        </Button>
      </Menu.Target>
      <Menu.Dropdown>
        {Object.entries(FORMATS).map(([name, format]) => (
          <Menu.Item key={name} onClick={() => fetching.mutate(format)}>
            {name}
          </Menu.Item>
        ))}
      </Menu.Dropdown>
    </Menu>
  );
}
