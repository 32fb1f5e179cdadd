import { Modal, Radio, Stack, TextInput } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { type LiveUnit, refreshActivity } from "../../api/activity";
import { type Repair, repairUnit } from "../../api/units";
import { Confirmation } from "../../ui/Confirmation";
import { Problem } from "../../ui/Problem";
import { Prose } from "../../ui/Prose";

const REPAIRS = {
  skip: { label: "Skip a file", description: "The unit goes on without a file that it cannot read." },
  discard: {
    label: "Discard the open term",
    description: "Its rows that are not yet published are thrown away, and their input is not read again.",
  },
  reset: {
    label: "Reset the unit",
    description:
      "It loses its state and reads its input again. Rows that were published stay in their tables, and may be repeated.",
  },
};

/** None of these can be undone, so none is chosen at first. */
export function RepairDialog({ unit, onClose }: { unit: LiveUnit; onClose: () => void }) {
  const [action, setAction] = useState<Repair["action"]>();
  const [path, setPath] = useState("");
  const [time, setTime] = useState("");
  const repair = useMutation({
    mutationFn: (request: Repair) => repairUnit(unit.pipeline, unit.id, request),
    onSuccess({ message }) {
      notifications.show({ message: <Prose>{message}</Prose> });
      onClose();
      return refreshActivity();
    },
  });
  const details = { skip: { path: path.trim() }, discard: {}, reset: { time: time.trim() || undefined } };
  return (
    <Modal opened onClose={onClose} size="lg" title={`Repair unit ${unit.id}`}>
      <Stack>
        <Problem>{unit.message}</Problem>
        <Radio.Group
          aria-label="Repair"
          value={action ?? null}
          onChange={(chosen) => setAction(chosen as Repair["action"])}
        >
          <Stack gap="sm">
            {Object.entries(REPAIRS).map(([value, words]) => (
              <Radio key={value} value={value} {...words} />
            ))}
          </Stack>
        </Radio.Group>
        {action === "skip" && (
          <TextInput
            label="Path"
            description="The file's whole path, or its end."
            required
            value={path}
            onChange={({ target }) => setPath(target.value)}
          />
        )}
        {action === "reset" && (
          <TextInput
            label="From"
            placeholder="The start"
            description="Or a time, such as 2026-03-02T14:30:00Z."
            value={time}
            onChange={({ target }) => setTime(target.value)}
          />
        )}
        <Confirmation
          request={repair}
          disabled={!action || (action === "skip" && !path)}
          onConfirm={() => action && repair.mutate({ action, ...details[action] })}
          onCancel={onClose}
        >
          {action ? REPAIRS[action].label : "Repair"}
        </Confirmation>
      </Stack>
    </Modal>
  );
}
