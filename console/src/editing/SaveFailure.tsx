import { Button, Group, Modal, SimpleGrid, Text } from "@mantine/core";
import { asWritten, type Manifest } from "../manifest/types";
import { toYaml } from "../manifest/yaml";
import { CodeEditor } from "../ui/CodeEditor";
import { Problem } from "../ui/Problem";
import { Conflict, type Save } from "./useSave";
import type { WorkingCopy } from "./useWorkingCopy";

export function SaveFailure<M extends Manifest>({ copy, save }: { copy: WorkingCopy<M>; save: Save<M> }) {
  const { error } = save;
  if (!(error instanceof Conflict))
    return <Problem m="xs">{error ? `Not saved; your edits are kept. ${error.message}` : undefined}</Problem>;
  const sides = { Theirs: asWritten(error.theirs), Yours: copy.manifest };
  function takeTheirs() {
    copy.discard();
    save.reset();
  }
  return (
    <Modal opened onClose={save.reset} size={1000} title={`Somebody else has changed ${copy.name}`}>
      <Text size="sm" mb="sm">
        Nothing has been overwritten. If you take theirs, Undo brings yours back.
      </Text>
      <SimpleGrid cols={2}>
        {Object.entries(sides).map(([label, manifest]) => (
          <div key={label}>
            <Text size="sm" fw={500} mb={4}>
              {label}
            </Text>
            <CodeEditor label={label} language="yaml" value={toYaml(manifest)} />
          </div>
        ))}
      </SimpleGrid>
      <Group justify="end" mt="md" gap="xs">
        <Button variant="default" onClick={save.reset} data-autofocus>
          Keep editing
        </Button>
        <Button variant="default" onClick={takeTheirs}>
          Take theirs
        </Button>
        <Button
          color="red.9"
          onClick={() => save.mutate({ ...save.variables, over: error.theirs.metadata.resourceVersion })}
        >
          Replace theirs with mine
        </Button>
      </Group>
    </Modal>
  );
}
