// The steps that follow the reader's. Each starts from what was inferred.

import { NativeSelect, Stack, Text, TextInput, Title } from "@mantine/core";
import { type ReactNode, useMemo } from "react";
import { useDatabases } from "../../api/resources";
import { newNameFault, PackageField } from "../../editing/Naming";
import { SchemaForm } from "../../forms/SchemaForm";
import { blankOptions, useCatalogue, without } from "../../manifest/schema";
import { kindOf, optionsOf, type Table } from "../../manifest/types";
import { toYaml } from "../../manifest/yaml";
import { CodeEditor } from "../../ui/CodeEditor";
import { titleOf } from "../../ui/format";
import { Suggesting } from "../../ui/Suggesting";
import { decoderOf } from "./choices";
import type { Wizard } from "./useWizard";

interface Props {
  wizard: Wizard;
}

function Step({ title, hint, children }: { title: string; hint: string; children?: ReactNode }) {
  return (
    <Stack>
      <div>
        <Title order={2}>{title}</Title>
        <Text size="sm" c="dimmed">
          {hint}
        </Text>
      </div>
      {children}
    </Stack>
  );
}

export function DecoderStep({ wizard: { choices, changeDecoder } }: Props) {
  const { kinds } = useCatalogue();
  const node = choices.decoder ? { name: "", ...choices.decoder } : decoderOf(choices.inferred?.pipeline);
  const key = node ? kindOf(node) : "";
  const schema = useMemo(() => without(kinds.get(key)?.options ?? {}, "columns"), [kinds, key]);
  if (choices.inferred && !node) return <Step title="No decoder is needed" hint="This reader gives rows." />;
  // The server finds gzip by itself.
  const decoders = [...kinds.values()].filter((kind) => kind.group === "Decoders" && kind.key !== "decodeGzip");
  const formats = decoders.map((kind) => ({ value: kind.key, label: titleOf(kind.key).replace("Decode ", "") }));
  return (
    <Step title="How is it written?" hint="A change here infers the columns again.">
      <NativeSelect
        label="Format"
        data={node ? formats : ["", ...formats]}
        value={key}
        onChange={({ target: { value } }) => changeDecoder({ [value]: blankOptions(kinds.get(value)?.options ?? {}) })}
      />
      {node && (
        <div>
          <SchemaForm
            key={key}
            schema={schema}
            value={optionsOf(node)}
            onChange={(options) => changeDecoder({ [key]: options })}
          />
        </div>
      )}
    </Step>
  );
}

export function SchemaStep({ wizard: { choices, change } }: Props) {
  const { table } = useCatalogue();
  const schema = useMemo(() => without(table, "name"), [table]);
  function edit(edited: Table) {
    const before = choices.table?.columns ?? [];
    // Columns bind by name, so one that is renamed must say what the source calls it.
    const changed = edited.columns.filter((column, index) => column.name !== before[index]?.name);
    const index =
      changed.length === 1 && edited.columns.length === before.length
        ? edited.columns.indexOf(changed[0] as never)
        : -1;
    const [old, column] = [before[index], edited.columns[index]];
    if (!old || !column) return change({ table: edited });
    const from = old.from ?? old.name;
    const columns = edited.columns.with(index, { ...column, from: from === column.name ? undefined : from });
    change({
      table: { ...edited, columns, timeColumn: edited.timeColumn === old.name ? column.name : edited.timeColumn },
    });
  }
  return (
    <Step
      title="What are its columns?"
      hint="These were inferred from the sample. Rename, retype or remove any of them."
    >
      <div>
        <SchemaForm schema={schema} value={choices.table ?? {}} onChange={(edited) => edit(edited as Table)} />
      </div>
    </Step>
  );
}

export function WriterStep({
  wizard: {
    choices: { writer },
    change,
    plan,
  },
}: Props) {
  const { kinds } = useCatalogue();
  const schema = useMemo(() => without(kinds.get("writeDatabase")?.options ?? {}, "database", "table"), [kinds]);
  const databases = useDatabases();
  const stored = databases.find(({ metadata }) => metadata.name === writer.database);
  return (
    <Step title="Where does it go?" hint="Choose a database and a table, or type new names to create them.">
      <Suggesting
        label="Database"
        description={stored ? "This database exists." : "This database will be created."}
        data={databases.map(({ metadata }) => metadata.name)}
        value={writer.database}
        onChange={(database) => change({ writer: { ...writer, database } })}
      />
      <Suggesting
        label="Table"
        description={
          plan?.database
            ? "This table will be created, with the columns of the last step."
            : "This table exists. Its own columns are used, in place of those of the last step."
        }
        data={stored?.spec.tables.map(({ name }) => name) ?? []}
        value={writer.table}
        onChange={(table) => change({ writer: { ...writer, table } })}
      />
      <div>
        <SchemaForm schema={schema} value={writer} onChange={(edited) => change({ writer: edited })} />
      </div>
    </Step>
  );
}

export function NameStep({ wizard: { choices, change, plan, takenNames, creation } }: Props) {
  const manifests = [
    plan?.pipeline,
    plan?.database && { ...plan.database, metadata: { ...plan.database.metadata, resourceVersion: undefined } },
  ];
  return (
    <Step
      title="Name the pipeline"
      hint="Open it in the builder as a draft, to add to it and test it, or deploy it as it is."
    >
      <TextInput
        label="Pipeline name"
        autoComplete="off"
        value={choices.name}
        error={!creation.isPending && newNameFault(choices.name, takenNames)}
        onChange={({ target }) => change({ name: target.value })}
      />
      <PackageField value={choices.packageName} onChange={(packageName) => change({ packageName })} />
      <CodeEditor label="Manifests" language="yaml" value={manifests.filter(Boolean).map(toYaml).join("---\n")} />
    </Step>
  );
}
