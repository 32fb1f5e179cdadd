import { Button, FileButton, Group, Paper, Title } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import { useMutation } from "@tanstack/react-query";
import { FileUp, ListX, StepForward, Wrench, Zap } from "lucide-react";
import { useEffect, useState } from "react";
import { type LiveUnit, refreshActivity } from "../../api/activity";
import { usePermissions } from "../../api/resources";
import { isStarting, rollUnit, triggerReaders, uploadFile } from "../../api/units";
import { setWaiting, useFiles } from "../../editing/files";
import { isReader, nodesOfUnit } from "../../manifest/graph";
import { useCatalogue } from "../../manifest/schema";
import { optionsOf, type Pipeline } from "../../manifest/types";
import { Problem } from "../../ui/Problem";
import { Prose } from "../../ui/Prose";
import { Status } from "../../ui/Status";
import { RejectedRows } from "./RejectedRows";
import { RepairDialog } from "./RepairDialog";
import { Terms } from "./Terms";
import { tablesWritten } from "./writes";

/** Says how it went, and shows what it did at once. */
const action = (failure: string) => ({
  meta: { failure },
  onSuccess(message: string) {
    notifications.show({ message: <Prose>{message}</Prose> });
    return refreshActivity();
  },
});

export function UnitCard({ pipeline, unit }: { pipeline: Pipeline; unit: LiveUnit }) {
  const { kinds } = useCatalogue();
  const can = usePermissions();
  const [dialog, setDialog] = useState<"rejected" | "repair">();
  const close = () => setDialog(undefined);
  const nodes = nodesOfUnit(kinds, pipeline, unit.id);
  const triggered = nodes
    .filter((node) => isReader(kinds, node) && (optionsOf(node).trigger ?? "once") !== "once")
    .map(({ name }) => name);
  const endpoint = nodes.map((node) => node.readUpload as { endpoint: string } | undefined).find(Boolean)?.endpoint;
  const rollsItself = pipeline.spec.units?.some(({ name, rollOn }) => name === unit.id && rollOn);
  const databases = [...new Set(tablesWritten(nodes).map(({ database }) => database))];
  const isOver = unit.phase === "Finished";

  const roll = useMutation({
    // It names the term on the screen, so two people who click at once roll once.
    mutationFn: async () => (await rollUnit(unit.pipeline, unit.id, unit.currentTermId ?? 0)).message,
    ...action("Not rolled"),
  });
  const trigger = useMutation({
    mutationFn: async () =>
      (await triggerReaders(unit.pipeline, triggered)).triggers.map(({ message }) => message).join(" "),
    ...action("Not triggered"),
  });

  return (
    <Paper component="section" aria-label={`Unit ${unit.id}`} withBorder>
      <Group gap="xs" px="md" py="sm">
        <Title order={2} mr="xs">
          {unit.id}
        </Title>
        <Status state={unit.phase} />
        <Group gap="xs" ml="auto">
          {can.query && databases.length > 0 && (
            <Button variant="default" leftSection={<ListX />} onClick={() => setDialog("rejected")}>
              Rejected rows
            </Button>
          )}
          {can.roll && (
            <Button variant="default" leftSection={<Wrench />} onClick={() => setDialog("repair")}>
              Repair
            </Button>
          )}
          {can.upload && endpoint && !isOver && <Upload pipeline={unit.pipeline} endpoint={endpoint} />}
          {can.roll && triggered.length > 0 && (
            <Button
              variant="default"
              leftSection={<Zap />}
              loading={trigger.isPending}
              onClick={() => trigger.mutate()}
            >
              Trigger
            </Button>
          )}
          {can.roll && !rollsItself && !isOver && (
            <Button
              leftSection={<StepForward />}
              disabled={!unit.canRoll}
              loading={roll.isPending}
              onClick={() => roll.mutate()}
            >
              Roll term {unit.currentTermId}
            </Button>
          )}
        </Group>
      </Group>
      <Problem mx="md" mb="sm">
        {unit.message}
      </Problem>
      {unit.terms.length > 0 && <Terms unit={unit} />}
      {dialog === "rejected" && <RejectedRows unit={unit} databases={databases} onClose={close} />}
      {dialog === "repair" && <RepairDialog unit={unit} onClose={close} />}
    </Paper>
  );
}

function Upload({ pipeline, endpoint }: { pipeline: string; endpoint: string }) {
  const { mutate, isPending } = useMutation({
    async mutationFn(file: File) {
      const { repeat } = await uploadFile(pipeline, endpoint, file);
      return repeat ? `${file.name} had been uploaded before, so it is not read again.` : `${file.name} is uploaded.`;
    },
    retry: (failures, error) => failures < 30 && isStarting(error),
    retryDelay: 2000,
    ...action("Not uploaded"),
  });
  useEffect(() => {
    const waiting = useFiles.getState().waiting[pipeline];
    setWaiting(pipeline);
    if (waiting) mutate(waiting);
  }, [pipeline, mutate]);
  return (
    <FileButton onChange={(file) => file && mutate(file)} inputProps={{ "aria-label": "File to upload" }}>
      {(props) => (
        <Button variant="default" leftSection={<FileUp />} loading={isPending} {...props}>
          Upload a file
        </Button>
      )}
    </FileButton>
  );
}
