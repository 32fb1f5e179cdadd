import { Button, Group, Input, Menu, Paper, Stack, Text, TextInput } from "@mantine/core";
import { ArrowDown, ArrowUp, Database, Plus, SlidersHorizontal, X } from "lucide-react";
import { useMemo, useState } from "react";
import { useDatabases } from "../api/resources";
import { faultsUnder } from "../manifest/faults";
import { without } from "../manifest/schema";
import type { Column } from "../manifest/types";
import { IconButton } from "../ui/IconButton";
import { Prose } from "../ui/Prose";
import { Suggesting } from "../ui/Suggesting";
import type { ControlProps } from "./controls";
import { SchemaForm } from "./SchemaForm";

export function ColumnsControl({
  schema,
  value: columns = [],
  onChange,
  faults,
  frame,
  isReadOnly,
}: ControlProps<Column[]>) {
  const [opened, setOpened] = useState<number>();
  const [added, setAdded] = useState<number>();
  const details = useMemo(() => without(schema.items ?? {}, "name", "type"), [schema]);
  const types = schema.items?.properties?.type?.examples ?? [];

  function add() {
    setAdded(columns.length);
    onChange([...columns, { name: "", type: "string" }]);
  }
  function remove(index: number) {
    setOpened(undefined);
    onChange(columns.length > 1 ? columns.toSpliced(index, 1) : undefined);
  }
  function move(column: Column, from: number, to: number) {
    setOpened(to);
    onChange(columns.toSpliced(from, 1).toSpliced(to, 0, column));
  }

  const rows = columns.map((column, index) => {
    const { name, type, ...rest } = column;
    const edit = (edited: Column) => onChange(columns.with(index, edited));
    const summary = Object.entries(rest).flatMap(([key, setting]) =>
      setting === true ? [key] : setting ? [`${key} ${setting}`] : [],
    );
    const error = faultsUnder(faults, index)
      .map((fault) => fault.message)
      .join(" ");
    const isOpen = opened === index;
    return (
      <div key={index}>
        <Group gap={4} wrap="nowrap">
          <TextInput
            size="xs"
            flex={3}
            aria-label={`Name of column ${index + 1}`}
            placeholder="Name"
            value={name}
            error={!!error}
            autoFocus={index === added}
            readOnly={isReadOnly}
            onChange={({ target }) => edit({ ...column, name: target.value })}
          />
          <Suggesting
            size="xs"
            flex={2}
            aria-label={`Type of column ${index + 1}`}
            data={types}
            value={type}
            error={!!error}
            readOnly={isReadOnly}
            onChange={(type) => edit({ ...column, type })}
          />
          <IconButton
            label={`Options of column ${index + 1}`}
            icon={SlidersHorizontal}
            aria-expanded={isOpen}
            onClick={() => setOpened(isOpen ? undefined : index)}
          />
          {!isReadOnly && <IconButton label={`Remove column ${index + 1}`} icon={X} onClick={() => remove(index)} />}
        </Group>
        {error && (
          <Input.Error my={4}>
            <Prose>{error}</Prose>
          </Input.Error>
        )}
        {!isOpen && summary.length > 0 && (
          <Text size="xs" c="dimmed" px={10}>
            {summary.join(" · ")}
          </Text>
        )}
        {isOpen && (
          <Paper withBorder p="sm" my={6}>
            <SchemaForm
              schema={details}
              value={rest}
              onChange={isReadOnly ? undefined : (edited) => edit({ name, type, ...edited })}
            />
            {!isReadOnly && (
              <Group gap="xs" mt="sm">
                <Button
                  variant="default"
                  leftSection={<ArrowUp />}
                  disabled={index === 0}
                  onClick={() => move(column, index, index - 1)}
                >
                  Move up
                </Button>
                <Button
                  variant="default"
                  leftSection={<ArrowDown />}
                  disabled={index === columns.length - 1}
                  onClick={() => move(column, index, index + 1)}
                >
                  Move down
                </Button>
              </Group>
            )}
          </Paper>
        )}
      </div>
    );
  });

  const error = faults
    .filter((fault) => !fault.path.length)
    .map((fault) => fault.message)
    .join(" ");
  return (
    <Input.Wrapper {...frame} labelElement="div" error={error && <Prose>{error}</Prose>}>
      <Stack gap={4} mb={6} role="group" aria-label={frame.label}>
        {rows}
        {!isReadOnly && (
          <Group gap="xs" mt={2}>
            <Button variant="default" leftSection={<Plus />} onClick={add}>
              Add column
            </Button>
            <LoadSchema onLoad={onChange} />
          </Group>
        )}
      </Stack>
    </Input.Wrapper>
  );
}

function LoadSchema({ onLoad }: { onLoad: (columns: Column[]) => void }) {
  const tables = useDatabases().flatMap(({ metadata, spec }) =>
    spec.tables.map(({ name, columns }) => ({ label: `${metadata.name}.${name}`, columns })),
  );
  if (!tables.length) return null;
  return (
    <Menu position="bottom-start">
      <Menu.Target>
        <Button variant="default" leftSection={<Database />}>
          Load from a database
        </Button>
      </Menu.Target>
      <Menu.Dropdown mah={320} className="scroll">
        {tables.map(({ label, columns }) => (
          <Menu.Item key={label} onClick={() => onLoad(columns)}>
            {label}
          </Menu.Item>
        ))}
      </Menu.Dropdown>
    </Menu>
  );
}
