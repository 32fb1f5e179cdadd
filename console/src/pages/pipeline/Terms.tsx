import { Anchor, Button, Modal, Progress, Table, Text } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import type { LiveUnit } from "../../api/activity";
import { listTerms, readTerm, type Term } from "../../api/units";
import { exact, moment, titleOf } from "../../ui/format";
import { Problem } from "../../ui/Problem";
import { Status } from "../../ui/Status";

const PAGE = 20;
const COUNTS = {
  Files: "filesProcessed",
  Read: "rowsRead",
  Written: "rowsWritten",
  Rejected: "rowsRejected",
  Late: "rowsLate",
  Held: "rowsHeld",
} as const;
const STATES = {
  open: "Running",
  draining: "Starting",
  committing: "Starting",
  finished: "Finished",
  discarded: "Discarded",
} as const;

/** A unit's terms, newest first. The newest few are live; earlier ones are finished, and are fetched when asked for. */
export function Terms({ unit }: { unit: LiveUnit }) {
  const [limit, setLimit] = useState(0);
  const [opened, setOpened] = useState<number>();
  const before = unit.terms.at(-1)?.id;
  const earlier = useQuery({
    queryKey: ["terms", unit.pipeline, unit.id, before, limit],
    queryFn: () => listTerms(unit.pipeline, unit.id, { before, limit }),
    placeholderData: keepPreviousData,
    enabled: limit > 0,
  });
  const terms = [...unit.terms, ...(earlier.data?.terms ?? [])];
  const most = Math.max(1, ...terms.map((term) => term.rowsRead));
  return (
    <>
      <Table aria-label="Terms" horizontalSpacing="md" style={{ borderTop: "1px solid var(--line)" }}>
        <Table.Thead>
          <Table.Tr>
            {["Term", "State", "Opened (UTC)", "Finished (UTC)", "Size"].map((heading) => (
              <Table.Th key={heading}>{heading}</Table.Th>
            ))}
            {Object.keys(COUNTS).map((heading) => (
              <Table.Th key={heading} ta="right">
                {heading}
              </Table.Th>
            ))}
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {terms.map((term) => (
            <Table.Tr key={term.id}>
              <Table.Td>
                <Anchor component="button" size="sm" fw={600} onClick={() => setOpened(term.id)}>
                  Term {term.id}
                </Anchor>
                {!!term.repairs?.length && (
                  <Text span size="xs" c="var(--wait)" ml="xs">
                    Repaired
                  </Text>
                )}
              </Table.Td>
              <Table.Td>
                <Status state={STATES[term.state]} label={titleOf(term.state)} />
              </Table.Td>
              <Table.Td>{moment(term.openedAt)}</Table.Td>
              <Table.Td>{term.finishedAt && moment(term.finishedAt)}</Table.Td>
              <Table.Td w={160}>
                <Progress
                  size="sm"
                  aria-label="Rows read, against the largest term"
                  value={(100 * term.rowsRead) / most}
                />
              </Table.Td>
              {Object.values(COUNTS).map((count) => (
                <Table.Td
                  key={count}
                  ta="right"
                  c={!term[count] ? "dimmed" : count === "rowsRejected" ? "var(--bad)" : undefined}
                >
                  {exact(term[count])}
                </Table.Td>
              ))}
            </Table.Tr>
          ))}
        </Table.Tbody>
      </Table>
      <Problem m="xs">{earlier.error?.message}</Problem>
      {!!terms.at(-1)?.id && limit < 1000 && (
        <Button variant="subtle" m={6} loading={earlier.isFetching} onClick={() => setLimit(limit + PAGE)}>
          Earlier terms
        </Button>
      )}
      {opened !== undefined && <Account unit={unit} id={opened} onClose={() => setOpened(undefined)} />}
    </>
  );
}

function linesOf({ id, tables, offsets, ...rest }: Term) {
  const lists = {
    tables: tables?.map(({ database, table, version }) => `${database}.${table}, version ${version}`),
    offsets: offsets?.map(({ partition, from, to }) => `Partition ${partition}: from ${from}, before ${to}`),
  };
  const text = (value: unknown) => (typeof value === "number" ? exact(value) : [value ?? []].flat().join("\n"));
  return Object.entries({ ...rest, ...lists })
    .map(([key, value]) => [titleOf(key), text(value)])
    .filter(([, value]) => value);
}

function Account({ unit, id, onClose }: { unit: LiveUnit; id: number; onClose: () => void }) {
  const { data, error } = useQuery({
    queryKey: ["terms", unit.pipeline, unit.id, id],
    queryFn: () => readTerm(unit.pipeline, unit.id, id),
  });
  const body =
    data &&
    linesOf(data).map(([name, value]) => [
      <Text inherit c="dimmed" textWrap="nowrap">
        {name}
      </Text>,
      <span className="whole-cell">{value}</span>,
    ]);
  return (
    <Modal opened onClose={onClose} size="lg" title={`Term ${id} of ${unit.id}`}>
      <Problem>{error?.message}</Problem>
      <Table verticalSpacing={5} data={{ body }} />
    </Modal>
  );
}
