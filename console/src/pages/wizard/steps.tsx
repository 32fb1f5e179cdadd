// The steps that follow the reader's. Each starts from what was inferred.

import { List, NativeSelect, Stack, Switch, Text, TextInput, Title } from "@mantine/core";
import { type ReactNode, useMemo } from "react";
import { useDatabases } from "../../api/resources";
import { newNameFault, PackageField } from "../../editing/Naming";
import { SchemaForm } from "../../forms/SchemaForm";
import { blankOptions, useCatalogue, without } from "../../manifest/schema";
import { kindOf, type Options, optionsOf, type Table } from "../../manifest/types";
import { columnNotes, toYaml } from "../../manifest/yaml";
import { CodeEditor } from "../../ui/CodeEditor";
import { titleOf } from "../../ui/format";
import { Prose } from "../../ui/Prose";
import { Suggesting } from "../../ui/Suggesting";
import { decoderOf, followRename } from "./choices";
import type { Wizard } from "./useWizard";

const DATE_ORDERS = [
  { value: "", label: "As the sample shows" },
  { value: "dayFirst", label: "Day first" },
  { value: "monthFirst", label: "Month first" },
];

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

export function DecoderStep({ wizard: { choices, changeHints } }: Props) {
  const { kinds } = useCatalogue();
  const { decoder, options = {}, dates, reject } = choices.hints;
  const changeDecoder = (decoder: Options) => changeHints({ decoder, options: undefined });
  const node = decoder ? { name: "", ...decoder } : decoderOf(choices.inferred?.pipeline);
  const key = node ? kindOf(node) : "";
  // Until a format is known, the options of delimited text are hints for whichever is found.
  const shownKind = key || "decodeCsv";
  const schema = useMemo(
    () => without(kinds.get(shownKind)?.options ?? {}, "columns", "exclude", "newlines"),
    [kinds, shownKind],
  );
  if (choices.inferred && !node) return <Step title="No decoder is needed" hint="This reader gives rows." />;
  // The server finds gzip by itself.
  const decoders = [...kinds.values()].filter((kind) => kind.group === "Decoders" && kind.key !== "decodeGzip");
  const formats = decoders.map((kind) => ({ value: kind.key, label: titleOf(kind.key).replace("Decode ", "") }));
  return (
    <Step title="How is it written?" hint="A change here infers the columns again.">
      <NativeSelect
        label="Format"
        data={node ? formats : [{ value: "", label: "Work it out" }, ...formats]}
        value={key}
        onChange={({ target: { value } }) => changeDecoder({ [value]: blankOptions(kinds.get(value)?.options ?? {}) })}
      />
      <div>
        <SchemaForm
          key={shownKind}
          schema={schema}
          value={node ? optionsOf(node) : options}
          onChange={(edited) => (node ? changeDecoder({ [key]: edited }) : changeHints({ options: edited }))}
        />
      </div>
      <NativeSelect
        label="Order of dates"
        description="For dates such as 02/03/2026, if none in the sample shows which is meant."
        data={DATE_ORDERS}
        value={dates ?? ""}
        onChange={({ target }) => changeHints({ dates: target.value || undefined })}
      />
      <Switch
        label="Set bad records aside"
        description="They go to the rejected rows, instead of stopping the pipeline."
        checked={!!reject}
        onChange={() => changeHints({ reject: !reject })}
      />
    </Step>
  );
}

export function SchemaStep({ wizard: { choices, change } }: Props) {
  const { table } = useCatalogue();
  const schema = useMemo(() => without(table, "name"), [table]);
  const manifest = choices.inferred?.manifest ?? "";
  const notes = useMemo(() => columnNotes(manifest), [manifest]);
  return (
    <Step
      title="What are its columns?"
      hint="These were inferred from the sample. Rename, retype or remove any of them."
    >
      {notes.length > 0 && (
        <List size="sm" c="var(--wait)">
          {notes.map((note) => (
            <List.Item key={note}>
              <Prose>{note}</Prose>
            </List.Item>
          ))}
        </List>
      )}
      <div>
        <SchemaForm
          schema={schema}
          value={choices.table ?? {}}
          onChange={(edited) => change({ table: followRename(choices.table, edited as Table) })}
        />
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
