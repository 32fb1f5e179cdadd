import { Button, Group, Input, Paper, Stack } from "@mantine/core";
import type {
  ArrayFieldItemTemplateProps,
  ArrayFieldTemplateProps,
  FieldTemplateProps,
  ObjectFieldTemplateProps,
} from "@rjsf/utils";
import { ChevronDown, Plus, Trash2 } from "lucide-react";
import { use, useState } from "react";
import { titleOf } from "../ui/format";
import { IconButton } from "../ui/IconButton";
import { Prose } from "../ui/Prose";
import { FormContext } from "./context";

const FIRST_OPTIONS = 6;

/** Required options come first. A long form starts with its first few, and any others that are set. */
function ObjectFieldTemplate({ properties, schema, formData }: ObjectFieldTemplateProps) {
  const isRequired = (name: string) => !!schema.required?.includes(name);
  const ordered = properties.toSorted((a, b) => Number(isRequired(b.name)) - Number(isRequired(a.name)));
  const [isOpen, setOpen] = useState(properties.length <= FIRST_OPTIONS + 1);
  // An option that has been shown stays, even as it is emptied.
  const [everSet] = useState(() => new Set<string>());
  Object.keys(formData ?? {}).forEach((name) => everSet.add(name));
  const shown = ordered.filter(
    ({ name }, index) => isOpen || index < FIRST_OPTIONS || isRequired(name) || everSet.has(name),
  );
  return (
    <Stack gap="md">
      {shown.map((property) => property.content)}
      {shown.length < ordered.length && (
        <Button variant="subtle" mr="auto" leftSection={<ChevronDown />} onClick={() => setOpen(true)}>
          More options
        </Button>
      )}
    </Stack>
  );
}

function ArrayFieldTemplate({ items, onAddClick, schema, fieldPathId }: ArrayFieldTemplateProps) {
  const { isReadOnly } = use(FormContext);
  const label = titleOf(String(fieldPathId.path.at(-1)));
  return (
    <Input.Wrapper label={label} labelElement="div" description={<Prose>{schema.description ?? ""}</Prose>}>
      <Stack gap="xs" mb={6}>
        {items}
        {!isReadOnly && (
          <Button
            variant="default"
            mr="auto"
            leftSection={<Plus />}
            aria-label={`Add to ${label}`}
            onClick={onAddClick}
          >
            Add
          </Button>
        )}
      </Stack>
    </Input.Wrapper>
  );
}

function ArrayFieldItemTemplate({ children, buttonsProps }: ArrayFieldItemTemplateProps) {
  const { isReadOnly } = use(FormContext);
  return (
    <Paper withBorder p="sm">
      <Group align="start" gap={4} wrap="nowrap">
        <div className="fill">{children}</div>
        {!isReadOnly && <IconButton label="Remove" icon={Trash2} onClick={buttonsProps.onRemoveItem} />}
      </Group>
    </Paper>
  );
}

export const templates = {
  FieldTemplate: ({ children }: FieldTemplateProps) => children,
  ObjectFieldTemplate,
  ArrayFieldTemplate,
  ArrayFieldItemTemplate,
};
