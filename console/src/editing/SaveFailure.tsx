import { unifiedMergeView } from "@codemirror/merge";
import { Button, Group, Modal, Text } from "@mantine/core";
import { useDidUpdate } from "@mantine/hooks";
import { useMemo } from "react";
import { asWritten, type Manifest } from "../manifest/types";
import { toYaml } from "../manifest/yaml";
import { CodeEditor } from "../ui/CodeEditor";
import { Problem } from "../ui/Problem";
import { Conflict, type Save } from "./useSave";
import type { WorkingCopy } from "./useWorkingCopy";

interface Props<M extends Manifest> {
  copy: WorkingCopy<M>;
  save: Save<M>;
}

export function SaveFailure<M extends Manifest>({ copy, save }: Props<M>) {
  const { error } = save;
  // The next edit may be the one that mends it.
  useDidUpdate(() => void (error && !(error instanceof Conflict) && save.reset()), [copy.manifest]);
  if (error instanceof Conflict) return <ConflictDialog copy={copy} save={save} theirs={error.theirs} />;
  return error && <Problem m="xs">{`Not saved; your edits are kept. ${error.message}`}</Problem>;
}

function ConflictDialog<M extends Manifest>({ copy, save, theirs }: Props<M> & { theirs: Manifest }) {
  const differences = useMemo(
    () => unifiedMergeView({ original: toYaml(asWritten(theirs)), mergeControls: false, collapseUnchanged: {} }),
    [theirs],
  );
  function takeTheirs() {
    copy.discard();
    save.reset();
  }
  return (
    <Modal opened onClose={save.reset} size="xl" title={`Another version of ${copy.name} has been saved`}>
      <Text size="sm" mb="sm">
        Nothing has been overwritten. Lines that only theirs has are marked −, and those that only yours has, +. If you
        take theirs, Undo brings yours back.
      </Text>
      <CodeEditor label="Differences" language="yaml" value={toYaml(copy.manifest)} extension={differences} />
      <Group justify="end" mt="md" gap="xs">
        <Button variant="default" onClick={save.reset} data-autofocus>
          Keep editing
        </Button>
        <Button variant="default" onClick={takeTheirs}>
          Take theirs
        </Button>
        <Button color="red.9" onClick={() => save.mutate({ ...save.variables, over: theirs.metadata.resourceVersion })}>
          Replace theirs with mine
        </Button>
      </Group>
    </Modal>
  );
}
