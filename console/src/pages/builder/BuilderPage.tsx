import { Button, Splitter, Tabs } from "@mantine/core";
import { useHotkeys } from "@mantine/hooks";
import { ReactFlowProvider } from "@xyflow/react";
import { Activity, FlaskConical, Rocket, Workflow } from "lucide-react";
import { Link } from "wouter";
import { EditorBar } from "../../editing/EditorBar";
import { SaveFailure } from "../../editing/SaveFailure";
import { useSave } from "../../editing/useSave";
import { useWorkingCopy, type WorkingCopy } from "../../editing/useWorkingCopy";
import { YamlView } from "../../editing/YamlView";
import { pageOf, type Pipeline, withDraft } from "../../manifest/types";
import { Empty } from "../../ui/Empty";
import { SPLIT } from "../../ui/split";
import { Status } from "../../ui/Status";
import { Canvas } from "./Canvas";
import { NodeSettings } from "./NodeSettings";
import { Palette } from "./Palette";
import { PipelineSettings } from "./PipelineSettings";
import { TestPanel } from "./TestPanel";
import { type Tab, useBuilder } from "./useBuilder";
import { useTest } from "./useTest";

export default function BuilderPage({ name }: { name: string }) {
  const copy = useWorkingCopy<Pipeline>("Pipeline", name);
  return copy ? <Workspace copy={copy} /> : <Empty icon={Workflow} title={`No pipeline is named ${name}`} />;
}

function Workspace({ copy }: { copy: WorkingCopy<Pipeline> }) {
  const builder = useBuilder(copy);
  const { canEdit } = builder;
  const test = useTest(copy.name, copy.manifest);
  const save = useSave(copy);
  // Saving a pipeline that runs as a draft would stop it.
  const isDeployed = !!copy.stored && !copy.stored.spec.suspend;
  const saveDraft = () => save.mutate({ finish: (pipeline) => withDraft(pipeline, true) });
  const deploy = () =>
    save.mutate({ finish: (pipeline) => withDraft(pipeline, false), pageAfter: (name) => pageOf("Pipeline", name) });
  useHotkeys(
    canEdit
      ? [
          ["mod+s", () => isDeployed || saveDraft()],
          ["mod+shift+Enter", test.run],
        ]
      : [],
    [],
    true,
  );

  return (
    <div className="workspace column">
      <EditorBar copy={copy} status={<Status state={isDeployed ? "Deployed" : "Draft"} />}>
        {isDeployed && (
          <Button component={Link} href={pageOf("Pipeline", copy.name)} variant="default" leftSection={<Activity />}>
            Monitor
          </Button>
        )}
        {canEdit && (
          <>
            <Button variant="default" leftSection={<FlaskConical />} loading={test.isPending} onClick={test.run}>
              Test
            </Button>
            {!isDeployed && (
              <Button variant="default" loading={save.isPending && !save.variables.pageAfter} onClick={saveDraft}>
                Save draft
              </Button>
            )}
            <Button leftSection={<Rocket />} loading={save.isPending && !!save.variables.pageAfter} onClick={deploy}>
              Deploy
            </Button>
          </>
        )}
      </EditorBar>
      <SaveFailure copy={copy} save={save} />
      <div className="fill" style={{ display: "flex" }}>
        {canEdit && <Palette onAdd={builder.add} />}
        <Splitter {...SPLIT}>
          <Splitter.Pane defaultSize={67} min={30} className="column">
            <ReactFlowProvider>
              <Canvas builder={builder} test={test} />
            </ReactFlowProvider>
            {test.isOpen && <TestPanel name={copy.name} builder={builder} test={test} />}
          </Splitter.Pane>
          {/* With `nokey`, Delete in here does not remove the selected node. */}
          <Splitter.Pane defaultSize={33} min={24} className="column nokey">
            <Tabs value={builder.tab} onChange={(tab) => builder.setTab(tab as Tab)} className="column fill">
              <Tabs.List px="xs">
                <Tabs.Tab value="node">Node</Tabs.Tab>
                <Tabs.Tab value="pipeline">Pipeline</Tabs.Tab>
                <Tabs.Tab value="yaml">YAML</Tabs.Tab>
              </Tabs.List>
              <Tabs.Panel value="node" className="fill scroll" p="md">
                <NodeSettings builder={builder} />
              </Tabs.Panel>
              <Tabs.Panel value="pipeline" className="fill scroll" p="md">
                <PipelineSettings copy={copy} builder={builder} />
              </Tabs.Panel>
              <Tabs.Panel value="yaml" className="column fill">
                <YamlView copy={copy} faults={builder.faults} canEdit={canEdit} />
              </Tabs.Panel>
            </Tabs>
          </Splitter.Pane>
        </Splitter>
      </div>
    </div>
  );
}
