import { Button, Group } from "@mantine/core";
import type { ReactNode } from "react";
import { Problem } from "./Problem";

interface Props {
  request: { isPending: boolean; error: Error | null };
  disabled: boolean;
  onConfirm: () => void;
  onCancel: () => void;
  children: ReactNode;
}

/** The foot of a dialog whose action cannot be undone, so Cancel has the focus. */
export function Confirmation({ request, disabled, onConfirm, onCancel, children }: Props) {
  return (
    <>
      <Problem>{request.error?.message}</Problem>
      <Group justify="end" gap="xs">
        <Button variant="default" onClick={onCancel} data-autofocus>
          Cancel
        </Button>
        <Button color="red.9" disabled={disabled} loading={request.isPending} onClick={onConfirm}>
          {children}
        </Button>
      </Group>
    </>
  );
}
