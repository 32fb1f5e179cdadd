import { Anchor, Group, Table, Text } from "@mantine/core";
import { Pencil, Trash2 } from "lucide-react";
import type { ReactNode } from "react";
import { Link, useLocation } from "wouter";
import { type LiveUnit, totalsOf } from "../../api/activity";
import { usePermissions } from "../../api/resources";
import { editedNames } from "../../editing/useWorkingCopy";
import {
  type Database,
  editorOf,
  type Kind,
  type Manifest,
  packageOf,
  pageOf,
  type Pipeline,
} from "../../manifest/types";
import { exact, rough } from "../../ui/format";
import { IconButton } from "../../ui/IconButton";
import { Prose } from "../../ui/Prose";
import { stateOf, Status } from "../../ui/Status";

interface Common {
  unsaved: string[];
  onTearDown?: (resource: Manifest) => void;
}

function Frame({
  kind,
  unsaved,
  headings,
  children,
}: {
  kind: Kind;
  unsaved: string[];
  headings: ReactNode;
  children: ReactNode;
}) {
  return (
    <Table aria-label={`${kind}s`} horizontalSpacing="md" layout="fixed">
      <Table.Thead>
        <Table.Tr>
          <Table.Th w="20%">Name</Table.Th>
          <Table.Th w={120}>Status</Table.Th>
          <Table.Th w="11%">Package</Table.Th>
          {headings}
          <Table.Th w={96} ta="right">
            Actions
          </Table.Th>
        </Table.Tr>
      </Table.Thead>
      <Table.Tbody>
        {children}
        {unsaved.map((name) => (
          <Table.Tr key={name} h={45}>
            <Table.Td>
              <Anchor component={Link} href={editorOf(kind, name)} size="sm" fw={600}>
                {name}
              </Anchor>
            </Table.Td>
            <Table.Td>
              <Status state="Unsaved" />
            </Table.Td>
          </Table.Tr>
        ))}
      </Table.Tbody>
    </Table>
  );
}

function Row({
  resource,
  status,
  onTearDown,
  children,
}: Pick<Common, "onTearDown"> & { resource: Manifest; status: ReactNode; children: ReactNode }) {
  const {
    kind,
    metadata: { name },
  } = resource;
  const [, navigate] = useLocation();
  const can = usePermissions();
  return (
    <Table.Tr h={45}>
      <Table.Td>
        <Anchor component={Link} href={(resource.spec.suspend ? editorOf : pageOf)(kind, name)} size="sm" fw={600}>
          {name}
        </Anchor>
        {editedNames(kind).includes(name) && (
          <Text size="xs" c="dimmed">
            Has unsaved edits
          </Text>
        )}
      </Table.Td>
      <Table.Td>{status}</Table.Td>
      <Table.Td c="dimmed">{packageOf(resource)}</Table.Td>
      {children}
      <Table.Td>
        <Group gap={2} justify="end" wrap="nowrap">
          {can.edit && (
            <IconButton label={`Edit ${name}`} icon={Pencil} onClick={() => navigate(editorOf(kind, name))} />
          )}
          {onTearDown && <IconButton label={`Tear down ${name}`} icon={Trash2} onClick={() => onTearDown(resource)} />}
        </Group>
      </Table.Td>
    </Table.Tr>
  );
}

function Message({ text }: { text?: string }) {
  return (
    text && (
      <Text size="xs" c="dimmed" lineClamp={2} style={{ overflowWrap: "anywhere" }}>
        <Prose>{text}</Prose>
      </Text>
    )
  );
}

export function PipelineTable({
  pipelines,
  units,
  unsaved,
  onTearDown,
}: Common & { pipelines: Pipeline[]; units?: LiveUnit[] }) {
  const headings = (
    <>
      <Table.Th>Units</Table.Th>
      {["Rows/s", "Lag", "Rejected"].map((heading) => (
        <Table.Th key={heading} w={92} ta="right">
          {heading}
        </Table.Th>
      ))}
    </>
  );
  return (
    <Frame kind="Pipeline" unsaved={unsaved} headings={headings}>
      {pipelines.map((pipeline) => {
        const own = units?.filter((unit) => unit.pipeline === pipeline.metadata.name) ?? [];
        const { state, message } = stateOf(pipeline, own);
        const { read, lag, rejectedInTerm } = totalsOf(own);
        return (
          <Row
            key={pipeline.metadata.name}
            resource={pipeline}
            status={units && <Status state={state} />}
            onTearDown={onTearDown}
          >
            <Table.Td>
              <Group gap="0 16px">
                {own.map(({ id, phase }) => (
                  <Status key={id} state={phase} label={id} />
                ))}
              </Group>
              <Message text={message} />
            </Table.Td>
            <Table.Td ta="right">{own.length > 0 && rough(read)}</Table.Td>
            <Table.Td ta="right">{lag !== undefined && rough(lag)}</Table.Td>
            <Table.Td ta="right" c={rejectedInTerm ? "var(--bad)" : undefined}>
              {own.length > 0 && exact(rejectedInTerm)}
            </Table.Td>
          </Row>
        );
      })}
    </Frame>
  );
}

export function DatabaseTable({ databases, unsaved, onTearDown }: Common & { databases: Database[] }) {
  return (
    <Frame kind="Database" unsaved={unsaved} headings={<Table.Th>Tables</Table.Th>}>
      {databases.map((database) => {
        const { state, message } = stateOf(database);
        return (
          <Row
            key={database.metadata.name}
            resource={database}
            status={<Status state={state} />}
            onTearDown={onTearDown}
          >
            <Table.Td>
              <Text size="sm" lineClamp={2}>
                {database.spec.tables.map((table) => table.name).join(", ")}
              </Text>
              <Message text={message} />
            </Table.Td>
          </Row>
        );
      })}
    </Frame>
  );
}
