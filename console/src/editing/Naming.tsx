import { Button, Group, Modal, Stack, TextInput } from "@mantine/core";
import { type SubmitEvent, useState } from "react";
import { useLocation } from "wouter";
import { useResources } from "../api/resources";
import { editorOf, type Kind, type Manifest, nameFault, packageOf, withMetadata, withPackage } from "../manifest/types";
import { Suggesting } from "../ui/Suggesting";
import { editedNames, startCopy } from "./useWorkingCopy";

export function useTakenNames(kind: Kind) {
  const stored = useResources().filter((resource) => resource.kind === kind);
  return [...stored.map(({ metadata }) => metadata.name), ...editedNames(kind)];
}

export const newNameFault = (name: string, taken: string[]) =>
  taken.includes(name) ? "That name is taken." : nameFault(name);
export const packageFault = (name: string) => (name ? nameFault(name) : undefined);

export function PackageField({ value, onChange }: { value: string; onChange?: (name: string) => void }) {
  const packages = useResources().map(packageOf).filter(Boolean);
  return (
    <Suggesting
      label="Package"
      placeholder="None"
      description="Choose one, or type a new name. A package is exported and torn down together."
      data={packages}
      value={value}
      error={packageFault(value)}
      readOnly={!onChange}
      onChange={onChange}
    />
  );
}

/** Names a new resource or a duplicate, and opens it. Nothing is stored until it is saved there. */
export function NameDialog({ title, manifest, onClose }: { title: string; manifest: Manifest; onClose: () => void }) {
  const [, navigate] = useLocation();
  const [name, setName] = useState(manifest.metadata.name);
  const [packageName, setPackage] = useState(packageOf(manifest));
  const [isTried, setTried] = useState(false);
  const fault = newNameFault(name, useTakenNames(manifest.kind));
  function create(event: SubmitEvent) {
    event.preventDefault();
    setTried(true);
    if (fault || packageFault(packageName)) return;
    startCopy(withPackage(withMetadata(manifest, { name }), packageName));
    navigate(editorOf(manifest.kind, name));
  }
  return (
    <Modal opened onClose={onClose} title={title}>
      <form onSubmit={create}>
        <Stack>
          <TextInput
            label="Name"
            data-autofocus
            autoComplete="off"
            value={name}
            error={isTried && fault}
            onChange={({ target }) => setName(target.value)}
          />
          <PackageField value={packageName} onChange={setPackage} />
          <Group justify="end" gap="xs">
            <Button variant="default" onClick={onClose}>
              Cancel
            </Button>
            <Button type="submit">Create</Button>
          </Group>
        </Stack>
      </form>
    </Modal>
  );
}
