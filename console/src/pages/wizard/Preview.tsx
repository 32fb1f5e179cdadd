import { Group, Loader, Text, Title } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Rows3 } from "lucide-react";
import { parseJson, toJson } from "../../api/json";
import { useDatabases } from "../../api/resources";
import { testPipeline } from "../../api/trials";
import { Empty } from "../../ui/Empty";
import { counted } from "../../ui/format";
import { Grid } from "../../ui/Grid";
import { Problem } from "../../ui/Problem";
import { FILE, type Plan, planOf } from "./choices";
import type { Wizard } from "./useWizard";

/** The inference brings its own rows. Once the table differs from it, they come from a test of the pipeline. */
function useRows({ choices, inference, file }: Wizard) {
  // Names change no row, so they start no test.
  const plan = planOf({ ...choices, name: "preview", packageName: "" }, useDatabases());
  const isAsInferred = !!inference.data && !!plan?.database && choices.table === inference.data.database.spec.tables[0];
  const lacksFile = choices.source === FILE && !file;
  const wanted = plan && !isAsInferred && !lacksFile && !inference.isPending && !inference.isError ? toJson(plan) : "";
  const [settled] = useDebouncedValue(wanted, 600);
  const test = useQuery({
    queryKey: ["preview", settled],
    async queryFn({ signal }) {
      const { pipeline, database } = parseJson<Plan>(settled);
      const nodes = await testPipeline(
        pipeline,
        database ? [database] : [],
        file ? { [pipeline.spec.nodes[0]?.name ?? ""]: file } : {},
        signal,
      );
      return { rows: nodes.at(-1), problem: [...new Set(nodes.flatMap((node) => node.errors))].join("\n") };
    },
    enabled: !!settled,
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  if (plan && lacksFile)
    return { problem: `Drop ${choices.fileName} here again: a browser does not keep a file over a reload.` };
  if (!wanted)
    return { rows: plan && inference.data?.preview, problem: inference.error?.message, isBusy: inference.isPending };
  return {
    rows: test.data?.rows ?? inference.data?.preview,
    problem: test.error?.message ?? test.data?.problem,
    isBusy: test.isFetching || wanted !== settled,
  };
}

export function Preview({ wizard }: { wizard: Wizard }) {
  const { rows, problem, isBusy } = useRows(wizard);
  return (
    <section aria-label="Preview" aria-busy={isBusy} className="column fill">
      <Group className="bar" gap="xs" h={40}>
        <Title order={2} fz="sm">
          Preview
        </Title>
        {rows && (
          <Text size="xs" c="dimmed">
            The first {counted(rows.rows.length, "row")}, as they would be written
          </Text>
        )}
        {isBusy && <Loader size={14} ml="auto" />}
      </Group>
      <Problem m="sm">{problem}</Problem>
      {rows ? (
        <Grid label="Rows" columns={rows.columns} rows={rows.rows} />
      ) : (
        !problem && (
          <Empty
            icon={Rows3}
            title={isBusy ? "Reading a sample…" : "Rows show here"}
            hint="Weir reads a sample, and works out its format and its columns. Nothing is stored until the last step."
          />
        )
      )}
    </section>
  );
}
