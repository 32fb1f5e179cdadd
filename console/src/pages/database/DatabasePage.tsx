import { Box, Button, Stack, Tabs } from "@mantine/core";
import { useHotkeys } from "@mantine/hooks";
import { Database as DatabaseIcon } from "lucide-react";
import { usePermissions } from "../../api/resources";
import { useCheck } from "../../api/trials";
import { EditorBar } from "../../editing/EditorBar";
import { PackageField } from "../../editing/Naming";
import { SaveFailure } from "../../editing/SaveFailure";
import { useSave } from "../../editing/useSave";
import { useWorkingCopy, type WorkingCopy } from "../../editing/useWorkingCopy";
import { YamlView } from "../../editing/YamlView";
import { SchemaForm } from "../../forms/SchemaForm";
import { faultsUnder } from "../../manifest/faults";
import { useCatalogue } from "../../manifest/schema";
import { type Database, packageOf, withPackage } from "../../manifest/types";
import { Events, Logs } from "../../ui/Diagnostics";
import { Empty } from "../../ui/Empty";
import { Problem } from "../../ui/Problem";
import { stateOf, Status } from "../../ui/Status";
import { Tables } from "./Tables";

export default function DatabasePage({ name }: { name: string }) {
  const copy = useWorkingCopy<Database>("Database", name);
  return copy ? <Workspace copy={copy} /> : <Empty icon={DatabaseIcon} title={`No database is named ${name}`} />;
}

function Workspace({ copy }: { copy: WorkingCopy<Database> }) {
  const { manifest: database, stored } = copy;

  const { databaseSpec } = useCatalogue();
  const can = usePermissions();
  const canEdit = !!can.edit;
  const faults = useCheck(database, canEdit);
  const save = useSave(copy);
  useHotkeys(canEdit ? [["mod+s", () => save.mutate({})]] : [], [], true);
  const { state, message } = stored ? stateOf(stored) : { state: "Unsaved" as const, message: undefined };
  return (
    <div className="workspace column">
      <EditorBar copy={copy} status={<Status state={state} />}>
        {canEdit && (
          <Button loading={save.isPending} onClick={() => save.mutate({})}>
            Save
          </Button>
        )}
      </EditorBar>
      <SaveFailure copy={copy} save={save} />
      <Problem m="xs">{message}</Problem>
      <Tabs defaultValue="tables" className="column fill">
        <Tabs.List px="xs">
          <Tabs.Tab value="tables">Tables</Tabs.Tab>
          <Tabs.Tab value="settings">Settings</Tabs.Tab>
          <Tabs.Tab value="yaml">YAML</Tabs.Tab>
          {stored && can.logs && <Tabs.Tab value="logs">Logs</Tabs.Tab>}
          {stored && <Tabs.Tab value="events">Events</Tabs.Tab>}
        </Tabs.List>
        <Tabs.Panel value="tables" className="column fill">
          <Tables copy={copy} faults={faultsUnder(faults, "spec", "tables")} />
        </Tabs.Panel>
        <Tabs.Panel value="settings" className="fill scroll" p="lg">
          <Stack maw={720}>
            <PackageField
              value={packageOf(database)}
              onChange={canEdit ? (name) => copy.edit(withPackage(database, name), "package") : undefined}
            />
            <Box>
              <SchemaForm
                schema={databaseSpec}
                value={database.spec}
                faults={faultsUnder(faults, "spec").filter(({ path }) => path[0] !== "tables")}
                onChange={canEdit ? (spec) => copy.edit({ ...database, spec } as Database, "settings") : undefined}
              />
            </Box>
          </Stack>
        </Tabs.Panel>
        <Tabs.Panel value="yaml" className="column fill">
          <YamlView copy={copy} faults={faults} canEdit={canEdit} />
        </Tabs.Panel>
        <Tabs.Panel value="logs">
          <Logs name={copy.name} />
        </Tabs.Panel>
        <Tabs.Panel value="events" className="fill scroll">
          <Events name={copy.name} />
        </Tabs.Panel>
      </Tabs>
    </div>
  );
}
