import { Button, Container, Group, Paper, Stack, Tabs } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { Eye, Pause, Pencil, Rocket, Search, Trash2, Workflow } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { useActivity } from "../../api/activity";
import { applyResources, findResource, usePermissions, useResources } from "../../api/resources";
import { TeardownDialog } from "../../editing/TeardownDialog";
import { asWritten, editorOf, type Pipeline, withDraft, withMetadata } from "../../manifest/types";
import { ActivityCharts } from "../../ui/ActivityCharts";
import { Crumbs } from "../../ui/Crumbs";
import { Events, Logs } from "../../ui/Diagnostics";
import { Empty } from "../../ui/Empty";
import { Problem } from "../../ui/Problem";
import { stateOf, Status } from "../../ui/Status";
import { prepareTableQuery } from "../query/kept";
import { LiveGraph } from "./LiveGraph";
import { UnitCard } from "./UnitCard";
import { tablesWritten } from "./writes";

export default function PipelinePage({ name }: { name: string }) {
  const pipeline = findResource<Pipeline>(useResources(), "Pipeline", name);
  return pipeline ? <Monitor pipeline={pipeline} /> : <Empty icon={Workflow} title={`No pipeline is named ${name}`} />;
}

function Monitor({ pipeline }: { pipeline: Pipeline }) {
  const { name } = pipeline.metadata;
  const can = usePermissions();
  const looked = useActivity(pipeline.spec.suspend ? [] : [name]);
  const units = looked ?? [];
  const { state, message } = stateOf(pipeline, units);
  return (
    <Container size={1280} py="lg">
      <Stack>
        <Group gap="xs">
          <Crumbs title={name} />
          {looked && <Status state={state} />}
          <Actions pipeline={pipeline} />
        </Group>
        {units.every((unit) => unit.message !== message) && <Problem>{message}</Problem>}
        <LiveGraph pipeline={pipeline} units={units} />
        <ActivityCharts units={units} />
        <Tabs defaultValue="units">
          <Tabs.List mb="md">
            <Tabs.Tab value="units">Units</Tabs.Tab>
            {can.logs && <Tabs.Tab value="logs">Logs</Tabs.Tab>}
            <Tabs.Tab value="events">Events</Tabs.Tab>
          </Tabs.List>
          <Tabs.Panel value="units">
            <Stack>
              {units.map((unit) => (
                <UnitCard key={unit.id} pipeline={pipeline} unit={unit} />
              ))}
              {looked?.length === 0 && (
                <Empty
                  icon={Workflow}
                  title={state === "Draft" ? "A draft has no units until it is deployed" : "No unit has started yet"}
                />
              )}
            </Stack>
          </Tabs.Panel>
          <Tabs.Panel value="logs">
            <Paper withBorder>
              <Logs name={name} />
            </Paper>
          </Tabs.Panel>
          <Tabs.Panel value="events">
            <Paper withBorder>
              <Events name={name} />
            </Paper>
          </Tabs.Panel>
        </Tabs>
      </Stack>
    </Container>
  );
}

function Actions({ pipeline }: { pipeline: Pipeline }) {
  const { name, resourceVersion } = pipeline.metadata;
  const isDraft = !!pipeline.spec.suspend;
  const can = usePermissions();
  const [isDoomed, setDoomed] = useState(false);
  const [written] = tablesWritten(pipeline.spec.nodes);
  const toggle = useMutation({
    mutationFn: () => applyResources([withMetadata(withDraft(asWritten(pipeline), !isDraft), { resourceVersion })]),
    meta: { failure: isDraft ? "Not deployed" : "Not suspended" },
  });
  return (
    <Group gap="xs" ml="auto">
      {can.query && written && (
        <Button
          component={Link}
          href="/query"
          variant="default"
          leftSection={<Search />}
          onClick={() => prepareTableQuery(written.database, written.table)}
        >
          Query {written.table}
        </Button>
      )}
      <Button
        component={Link}
        href={editorOf("Pipeline", name)}
        variant="default"
        leftSection={can.edit ? <Pencil /> : <Eye />}
      >
        {can.edit ? "Edit" : "View settings"}
      </Button>
      {can.edit && (
        <Button
          variant="default"
          leftSection={isDraft ? <Rocket /> : <Pause />}
          loading={toggle.isPending}
          onClick={() => toggle.mutate()}
        >
          {isDraft ? "Deploy" : "Suspend"}
        </Button>
      )}
      {can.delete && (
        <Button variant="default" leftSection={<Trash2 />} onClick={() => setDoomed(true)}>
          Tear down
        </Button>
      )}
      {isDoomed && <TeardownDialog resource={pipeline} onClose={() => setDoomed(false)} />}
    </Group>
  );
}
