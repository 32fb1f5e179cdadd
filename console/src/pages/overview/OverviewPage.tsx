import { Button, Container, Group, Paper, Stack, Title } from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import { Database as DatabaseIcon, Import, Plus, Workflow } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { useActivity } from "../../api/activity";
import { useDatabases, usePermissions, usePipelines } from "../../api/resources";
import { NameDialog } from "../../editing/Naming";
import { TeardownDialog } from "../../editing/TeardownDialog";
import { editedNames } from "../../editing/useWorkingCopy";
import { blank, type Kind, type Manifest } from "../../manifest/types";
import { ActivityCharts } from "../../ui/ActivityCharts";
import { Empty } from "../../ui/Empty";
import { DatabaseTable, PipelineTable } from "./tables";

/** The resources that were begun in this browser, and have never been saved. */
const unsaved = (kind: Kind, stored: Manifest[]) =>
  editedNames(kind).filter((name) => stored.every(({ metadata }) => metadata.name !== name));

export function OverviewPage() {
  useDocumentTitle("Weir");
  const can = usePermissions();
  const [pipelines, databases] = [usePipelines(), useDatabases()];
  const [newPipelines, newDatabases] = [unsaved("Pipeline", pipelines), unsaved("Database", databases)];
  const deployed = pipelines.filter(({ spec }) => !spec.suspend).map(({ metadata }) => metadata.name);
  const units = useActivity(deployed);
  const [creating, setCreating] = useState<Kind>();
  const [doomed, setDoomed] = useState<Manifest>();
  const onTearDown = can.delete ? setDoomed : undefined;

  return (
    <Container size={1280} py="lg">
      <Stack gap="md">
        <Group gap="xs">
          <Title mr="auto">Overview</Title>
          {can.edit && (
            <>
              <Button variant="default" leftSection={<Plus />} onClick={() => setCreating("Database")}>
                New database
              </Button>
              <Button variant="default" leftSection={<Plus />} onClick={() => setCreating("Pipeline")}>
                New pipeline
              </Button>
              <Button component={Link} href="/import" leftSection={<Import />}>
                Import data
              </Button>
            </>
          )}
        </Group>
        {deployed.length > 0 && <ActivityCharts units={units ?? []} />}
        <Title order={2} mt="xs">
          Pipelines
        </Title>
        <Paper withBorder>
          {pipelines.length + newPipelines.length ? (
            <PipelineTable pipelines={pipelines} unsaved={newPipelines} units={units} onTearDown={onTearDown} />
          ) : (
            <Empty
              icon={Workflow}
              title="There are no pipelines yet"
              hint={
                can.edit
                  ? "Drop a CSV, JSON or Parquet file anywhere on this page to make one, or import from a bucket, Kafka or a SQL server."
                  : undefined
              }
            />
          )}
        </Paper>
        <Title order={2} mt="xs">
          Databases
        </Title>
        <Paper withBorder>
          {databases.length + newDatabases.length ? (
            <DatabaseTable databases={databases} unsaved={newDatabases} onTearDown={onTearDown} />
          ) : (
            <Empty
              icon={DatabaseIcon}
              title="There are no databases yet"
              hint="A database holds the tables that pipelines write. An import can make one as it goes."
            />
          )}
        </Paper>
      </Stack>
      {creating && (
        <NameDialog
          title={`New ${creating.toLowerCase()}`}
          manifest={blank(creating, "")}
          onClose={() => setCreating(undefined)}
        />
      )}
      {doomed && <TeardownDialog resource={doomed} onClose={() => setDoomed(undefined)} />}
    </Container>
  );
}
