import { Box, Input, NativeSelect, Switch, Textarea, TextInput } from "@mantine/core";
import { KeyRound } from "lucide-react";
import { type ReactNode, use } from "react";
import { isRecord } from "../api/json";
import { useDatabases, useResources } from "../api/resources";
import type { Fault } from "../manifest/faults";
import type { Schema } from "../manifest/schema";
import type { Column } from "../manifest/types";
import { parseYaml, toYaml } from "../manifest/yaml";
import { CodeEditor } from "../ui/CodeEditor";
import { Suggesting } from "../ui/Suggesting";
import { FormContext } from "./context";
import { useTypedText } from "./useTypedText";

export interface ControlProps<T> {
  name: string;
  schema: Schema;
  value: T | undefined;
  /** With `undefined`, the option is left out. */
  onChange: (value: T | undefined) => void;
  faults: Fault[];
  frame: { label: string; description?: ReactNode; error?: ReactNode; required?: boolean };
  isReadOnly: boolean;
}

const yamlOf = (value: unknown) => (value === undefined ? "" : toYaml(value).trimEnd());

function defaultOf(schema: Schema) {
  const text = typeof schema["x-default"] === "string" ? schema["x-default"] : yamlOf(schema["x-default"] ?? undefined);
  return ["[]", "{}"].includes(text) ? "" : text;
}

export function Text({ schema, value, onChange, frame, isReadOnly }: ControlProps<string>) {
  return (
    <TextInput
      {...frame}
      value={value ?? ""}
      placeholder={defaultOf(schema)}
      readOnly={isReadOnly}
      spellCheck={false}
      autoComplete="off"
      onChange={({ target }) => onChange(target.value || undefined)}
    />
  );
}

export function Name({ name, value, onChange, frame, isReadOnly }: ControlProps<string>) {
  const form = use(FormContext).value;
  const databases = useDatabases();
  const chosen = databases.filter(({ metadata }) => !form.database || metadata.name === form.database);
  const columns = Array.isArray(form.columns) ? (form.columns as Column[]) : [];
  const names = {
    // A SQL server's database is none of Weir's.
    database: form.server === undefined ? databases.map(({ metadata }) => metadata.name) : [],
    table: chosen.flatMap(({ spec }) => spec.tables.map((table) => table.name)),
    timeColumn: columns.filter((column) => /^(timestamp|date)/i.test(column?.type)).map((column) => column.name),
  }[name];
  return (
    <Suggesting
      {...frame}
      data={names ?? []}
      value={value ?? ""}
      readOnly={isReadOnly}
      onChange={(text) => onChange(text || undefined)}
    />
  );
}

function secretsIn(value: unknown): string[] {
  if (typeof value !== "object" || !value) return [];
  return Object.entries(value).flatMap(([key, item]) =>
    /^secret(Key)?Ref$/.test(key) && isRecord(item) ? [String(item.name)] : secretsIn(item),
  );
}

/** No route lists Secrets or reads one, so the suggestions are the names that other resources use. */
export function Secret({ value, onChange, frame, isReadOnly }: ControlProps<{ name: string }>) {
  const names = secretsIn(useResources());
  return (
    <Suggesting
      {...frame}
      label="Secret"
      placeholder="Its name"
      leftSection={<KeyRound />}
      data={names}
      value={value?.name ?? ""}
      readOnly={isReadOnly}
      onChange={(name) => onChange(name ? { name } : undefined)}
    />
  );
}

export function Code({ schema, value, onChange, frame, isReadOnly }: ControlProps<string>) {
  return (
    <Input.Wrapper {...frame} labelElement="div">
      <Box mb={5}>
        <CodeEditor
          label={frame.label}
          language={schema["x-language"]}
          value={value ?? ""}
          onChange={isReadOnly ? undefined : (text) => onChange(text || undefined)}
        />
      </Box>
    </Input.Wrapper>
  );
}

export function Choice(props: ControlProps<string>) {
  const { schema, value, onChange, frame, isReadOnly } = props;
  // A list that is disabled is too faint to read.
  if (isReadOnly) return <Text {...props} />;
  const fallback = defaultOf(schema);
  const words = new Set([...(schema.enum ?? []), value].filter((word) => typeof word === "string"));
  const data = [{ value: "", label: fallback && `Default (${fallback})` }, ...words];
  return (
    <NativeSelect
      {...frame}
      data={data}
      value={value ?? ""}
      onChange={({ target }) => onChange(target.value || undefined)}
    />
  );
}

export function Toggle({ schema, value, onChange, frame, isReadOnly }: ControlProps<boolean>) {
  const fallback = schema["x-default"];
  return (
    <Switch
      {...frame}
      checked={value ?? !!fallback}
      aria-readonly={isReadOnly}
      onChange={({ target: { checked } }) => onChange(checked === fallback ? undefined : checked)}
    />
  );
}

const AREA = { autosize: true, maxRows: 14, className: "mono", spellCheck: false };

export function Lines({ value = [], onChange, frame, isReadOnly }: ControlProps<string[]>) {
  const { text, type } = useTypedText(
    value,
    (lines) => onChange(lines.length ? lines : undefined),
    (lines) => lines.join("\n"),
    (typed) =>
      typed
        .split("\n")
        .map((line) => line.trim())
        .filter(Boolean),
  );
  return (
    <Textarea
      {...frame}
      {...AREA}
      placeholder="One a line"
      value={text}
      readOnly={isReadOnly}
      onChange={({ target }) => type(target.value)}
    />
  );
}

/** Numbers too, which keeps a long integer exact. */
export function Yaml({ schema, value, onChange, frame, isReadOnly }: ControlProps<unknown>) {
  const { text, error, type } = useTypedText(value, onChange, yamlOf, (typed) => parseYaml(typed) ?? undefined);
  const hint = { object: "name: value", array: "- item" }[String(schema.type)];
  return (
    <Textarea
      {...frame}
      {...AREA}
      error={error ?? frame.error}
      placeholder={defaultOf(schema) || hint}
      value={text}
      readOnly={isReadOnly}
      onChange={({ target }) => type(target.value)}
    />
  );
}
