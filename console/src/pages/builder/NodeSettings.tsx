import { Group, MultiSelect, Stack, Text, TextInput, Title } from "@mantine/core";
import { Copy, MousePointerClick, Trash2 } from "lucide-react";
import { useMemo, useState } from "react";
import { SchemaForm } from "../../forms/SchemaForm";
import { lookOf } from "../../graph/groups";
import { faultsUnder } from "../../manifest/faults";
import { isWriter, maxInputs, namesIn, wired } from "../../manifest/graph";
import { kindOf, type Node, optionsOf } from "../../manifest/types";
import { Empty } from "../../ui/Empty";
import { titleOf } from "../../ui/format";
import { IconButton } from "../../ui/IconButton";
import { Problem } from "../../ui/Problem";
import { Prose } from "../../ui/Prose";
import type { Builder } from "./useBuilder";

interface Props {
  builder: Builder;
  node: Node;
}

export function NodeSettings({ builder }: { builder: Builder }) {
  const node = builder.selected;
  if (!node)
    return <Empty icon={MousePointerClick} title="No node is selected" hint="Click one to see its settings." />;
  return <Settings key={node.name} builder={builder} node={node} />;
}

function Settings({ builder, node }: Props) {
  const { pipeline, kinds, canEdit } = builder;
  const key = kindOf(node);
  const kind = kinds.get(key);
  const { Icon, colour } = lookOf(kind?.group);
  const index = pipeline.spec.nodes.indexOf(node);
  const faults = useMemo(() => faultsUnder(builder.faults, "spec", "nodes", index), [builder.faults, index]);
  const general = faults.filter(({ path }) => !kind || path[0] !== key);
  return (
    <Stack>
      <div>
        <Group gap={6} wrap="nowrap">
          <Icon color={colour} />
          <Title order={2} mr="auto">
            {titleOf(key)}
          </Title>
          {canEdit && <IconButton label="Duplicate node" icon={Copy} onClick={() => builder.duplicate(node.name)} />}
          {canEdit && <IconButton label="Remove node" icon={Trash2} onClick={() => builder.remove(node.name)} />}
        </Group>
        <Text size="xs" c="dimmed">
          <Prose>{kind?.description ?? ""}</Prose>
        </Text>
      </div>
      <Group grow align="start" gap="xs" wrap="nowrap">
        <NameField builder={builder} node={node} />
        {maxInputs(kinds, node) > 0 && <InputsField builder={builder} node={node} />}
      </Group>
      {kind && (
        <div>
          <SchemaForm
            schema={kind.options}
            value={optionsOf(node)}
            faults={faultsUnder(faults, key)}
            onChange={canEdit ? (options) => builder.replace(node, { ...node, [key]: options }) : undefined}
          />
        </div>
      )}
      <Problem>{general.map((fault) => fault.message).join("\n")}</Problem>
    </Stack>
  );
}

/** Other nodes know this one by its name, so it changes only once it has been typed in full. */
function NameField({ builder, node }: Props) {
  const [name, setName] = useState(node.name);
  const isChanged = name !== node.name;
  const error = !name
    ? "It needs a name."
    : isChanged && namesIn(builder.pipeline).includes(name) && "That name is taken.";
  const commit = () => isChanged && !error && builder.rename(node.name, name);
  return (
    <TextInput
      ref={builder.nameBox}
      label="Node name"
      value={name}
      error={error}
      readOnly={!builder.canEdit}
      spellCheck={false}
      onChange={({ target }) => setName(target.value)}
      onBlur={commit}
      onKeyDown={({ key }) => key === "Enter" && commit()}
    />
  );
}

/** The keyboard's way to connect nodes. */
function InputsField({ builder, node }: Props) {
  const { pipeline, kinds } = builder;
  const nodes = wired(kinds, pipeline);
  const inputs = [...new Set(nodes.find(({ name }) => name === node.name)?.inputs)];
  const others = nodes.filter((other) => other.name !== node.name && !isWriter(kinds, other)).map(({ name }) => name);
  return (
    <MultiSelect
      label="Inputs"
      data={[...new Set([...inputs, ...others])]}
      value={inputs}
      readOnly={!builder.canEdit}
      comboboxProps={{ keepMounted: false }}
      onChange={(names) => builder.setInputs(node.name, names.slice(-maxInputs(kinds, node)))}
    />
  );
}
