import { Box, Modal } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { ListChecks } from "lucide-react";
import type { LiveUnit } from "../../api/activity";
import { POLL_MS } from "../../api/cache";
import { runQuery } from "../../api/queries";
import { Empty } from "../../ui/Empty";
import { Grid } from "../../ui/Grid";
import { Problem } from "../../ui/Problem";

const QUERY = `SELECT term, reason, "column", "value", line, raw, source, node, "time" FROM _rejected
  WHERE pipeline = $pipeline AND unit = $unit ORDER BY "time" DESC, line LIMIT 1000`;

export function RejectedRows({
  unit,
  databases,
  onClose,
}: {
  unit: LiveUnit;
  databases: string[];
  onClose: () => void;
}) {
  const params = { pipeline: unit.pipeline, unit: unit.id };
  const { data, error } = useQuery({
    queryKey: ["rejected", params, databases],
    async queryFn() {
      const answers = await Promise.all(
        databases.map((database) => runQuery({ sql: { query: QUERY, params, database } })),
      );
      return { columns: answers[0]?.columns ?? [], rows: answers.flatMap((answer) => answer.rows) };
    },
    refetchInterval: 2 * POLL_MS,
  });
  return (
    <Modal opened onClose={onClose} size={1280} title={`The latest rejected rows of ${unit.id}`}>
      <Problem>{error?.message}</Problem>
      <Box className="column" h={420}>
        {data &&
          (data.rows.length ? (
            <Grid label="Rejected rows" {...data} />
          ) : (
            <Empty
              icon={ListChecks}
              title="No rejected row has been published"
              hint="Bad records are kept here if the pipeline's On bad record is reject. With direct write, they show when their term is rolled."
            />
          ))}
      </Box>
    </Modal>
  );
}
