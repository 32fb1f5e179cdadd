import { Box, Button, FileButton, Group, Text, Title } from "@mantine/core";
import { Binary, FileUp, FlaskConical, X } from "lucide-react";
import { setSample, useFiles } from "../../editing/files";
import { isReader } from "../../manifest/graph";
import { Empty } from "../../ui/Empty";
import { counted } from "../../ui/format";
import { Grid } from "../../ui/Grid";
import { IconButton } from "../../ui/IconButton";
import { Problem } from "../../ui/Problem";
import { Prose } from "../../ui/Prose";
import type { Builder } from "./useBuilder";
import type { Test } from "./useTest";

/** The rows that the selected node gave in the test, or else the last node's. */
export function TestPanel({ name, builder, test }: { name: string; builder: Builder; test: Test }) {
  const node = builder.selected ?? builder.pipeline.spec.nodes.at(-1);
  const tested = test.nodes.get(node?.name ?? "");
  const sample = useFiles((files) => files.samples[name]?.[node?.name ?? ""]);
  const hasRows = !!tested?.columns.length;
  const problem = test.error?.message ?? tested?.errors.join("\n");
  function pickSample(file: File | null) {
    if (!file || !node) return;
    setSample(name, node.name, file);
    test.run();
  }
  return (
    <Box
      component="section"
      aria-label="Test results"
      className="column"
      h="42%"
      style={{ borderTop: "1px solid var(--line)" }}
    >
      <Group className="bar" gap="xs" py={4} pr={6} wrap="nowrap">
        <Title order={2} fz="sm">
          {node ? `Output of ${node.name}` : "Test"}
        </Title>
        {hasRows && (
          <Text size="xs" c="dimmed">
            {counted(tested.count, "row")}
            {tested.count > tested.rows.length && `, the first ${tested.rows.length} shown`}
          </Text>
        )}
        {test.isStale && (
          <Text size="xs" c="var(--wait)">
            Edited since this test
          </Text>
        )}
        <Box mr="auto" />
        {node && isReader(builder.kinds, node) && (
          <FileButton onChange={pickSample} inputProps={{ "aria-label": "Sample file" }}>
            {(props) => (
              <Button variant="subtle" leftSection={<FileUp />} {...props}>
                {sample?.name ?? "Read a sample file instead"}
              </Button>
            )}
          </FileButton>
        )}
        <IconButton label="Close test results" icon={X} onClick={test.close} />
      </Group>
      <Problem m="xs" mah="60%" className="problem scroll">
        {problem}
      </Problem>
      {!!tested?.notes.length && (
        <Text size="xs" c="dimmed" px="md" py={6}>
          <Prose>{tested.notes.join(" · ")}</Prose>
        </Text>
      )}
      {hasRows ? (
        <Grid key={tested.name} label="Rows" columns={tested.columns} rows={tested.rows} />
      ) : test.isPending ? (
        <Empty icon={FlaskConical} title="Testing…" hint="It reads a little from each reader, and writes nothing." />
      ) : (
        !problem && (
          <Empty
            icon={Binary}
            title={tested ? "This node gave no rows" : "This node was not in the test"}
            hint={tested && "Bytes become rows in the decoder that follows."}
          />
        )
      )}
    </Box>
  );
}
