import { Divider, Group, Menu, Text } from "@mantine/core";
import { useHotkeys } from "@mantine/hooks";
import { Copy, Download, Ellipsis, Redo2, RotateCcw, Trash2, Undo2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useLocation } from "wouter";
import { usePermissions, useResources } from "../api/resources";
import { asWritten, freeName, type Manifest, packageOf, withDraft, withMetadata } from "../manifest/types";
import { toYaml } from "../manifest/yaml";
import { Crumbs } from "../ui/Crumbs";
import { download } from "../ui/download";
import { IconButton } from "../ui/IconButton";
import { NameDialog, useTakenNames } from "./Naming";
import { TeardownDialog } from "./TeardownDialog";
import type { WorkingCopy } from "./useWorkingCopy";

interface Props<M extends Manifest> {
  copy: WorkingCopy<M>;
  status: ReactNode;
  /** The buttons of this kind of resource. */
  children: ReactNode;
}

/** What the builders of pipelines and of databases both have at their top. */
export function EditorBar<M extends Manifest>({ copy, status, children }: Props<M>) {
  const can = usePermissions();
  useHotkeys([
    ["mod+z", copy.undo],
    ["mod+shift+z", copy.redo],
    ["mod+y", copy.redo],
  ]);
  return (
    <Group className="bar" gap="xs" wrap="nowrap">
      <Crumbs title={copy.name} />
      {status}
      <Text role="status" size="xs" c="dimmed" mr="auto">
        {copy.isEdited ? "Unsaved edits, kept in this browser" : can.edit && "Saved"}
      </Text>
      {can.edit && (
        <>
          <IconButton label="Undo" icon={Undo2} disabled={!copy.canUndo} onClick={copy.undo} />
          <IconButton label="Redo" icon={Redo2} disabled={!copy.canRedo} onClick={copy.redo} />
          <Divider orientation="vertical" />
        </>
      )}
      {children}
      <MoreActions copy={copy} />
    </Group>
  );
}

/** An export is for deploying, so a draft in it runs. */
const exported = (manifest: Manifest) =>
  toYaml(asWritten(manifest.kind === "Pipeline" ? withDraft(manifest, false) : manifest));

function MoreActions<M extends Manifest>({ copy }: { copy: WorkingCopy<M> }) {
  const { manifest, stored, name } = copy;
  const can = usePermissions();
  const [, navigate] = useLocation();
  const [dialog, setDialog] = useState<"duplicate" | "teardown">();
  const close = () => setDialog(undefined);
  const packageName = packageOf(manifest);
  const others = useResources().filter((other) => other !== stored && packageOf(other) === packageName);
  const duplicate = withMetadata<Manifest>(manifest, { name: freeName(name, useTakenNames(manifest.kind)) });
  function discard() {
    copy.discard();
    if (!stored) navigate("/");
  }
  return (
    <>
      <Menu position="bottom-end">
        <Menu.Target>
          <IconButton label="More actions" icon={Ellipsis} />
        </Menu.Target>
        <Menu.Dropdown>
          {can.edit && (
            <Menu.Item leftSection={<Copy />} onClick={() => setDialog("duplicate")}>
              Duplicate
            </Menu.Item>
          )}
          <Menu.Item leftSection={<Download />} onClick={() => download(`${name}.yaml`, exported(manifest))}>
            Export YAML
          </Menu.Item>
          {packageName && (
            <Menu.Item
              leftSection={<Download />}
              onClick={() => download(`${packageName}.yaml`, [...others, manifest].map(exported).join("---\n"))}
            >
              Export package {packageName}
            </Menu.Item>
          )}
          {copy.isEdited && (
            <Menu.Item leftSection={<RotateCcw />} onClick={discard}>
              Discard edits
            </Menu.Item>
          )}
          {stored && can.delete && (
            <Menu.Item c="var(--bad)" leftSection={<Trash2 />} onClick={() => setDialog("teardown")}>
              Tear down
            </Menu.Item>
          )}
        </Menu.Dropdown>
      </Menu>
      {dialog === "duplicate" && (
        <NameDialog
          title={`Duplicate ${name}`}
          manifest={duplicate.kind === "Pipeline" ? withDraft(duplicate, true) : duplicate}
          onClose={close}
        />
      )}
      {dialog === "teardown" && stored && <TeardownDialog resource={stored} onClose={close} />}
    </>
  );
}
