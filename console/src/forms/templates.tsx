import { Button, Group, Input, Paper, Stack } from "@mantine/core";
import type {
  ArrayFieldItemTemplateProps,
  ArrayFieldTemplateProps,
  FieldTemplateProps,
  ObjectFieldTemplateProps,
} from "@rjsf/utils";
import { deepEqual } from "fast-equals";
import { ChevronDown, Plus, Trash2 } from "lucide-react";
import { use, useState } from "react";
import type { Schema } from "../manifest/schema";
import { titleOf } from "../ui/format";
import { IconButton } from "../ui/IconButton";
import { Prose } from "../ui/Prose";
import { FormContext } from "./context";

const SHORT_FORM = 8;
const FIRST_OPTIONS = 3;
/** Options that are often needed, though they come late in their schemas. */
const USUAL =
  /^(endpoint|region|secretRef|username|offset|trigger|database|sql|python|period|aggregates|groupBy|filter|agg|limit|onBadRecord)$/;

/** A long form starts with the options that are required, set or usual, and has a button for the others. */
function ObjectFieldTemplate({ properties, schema, formData }: ObjectFieldTemplateProps) {
  const [isOpen, setOpen] = useState(false);
  // A cluster writes the defaults into a manifest.
  const isSet = (name: string) =>
    formData?.[name] !== undefined && !deepEqual(formData[name], (schema as Schema).properties?.[name]?.["x-default"]);
  // An option stays in its place as it is filled in or emptied.
  const [setAtFirst] = useState(() => Object.keys(formData ?? {}).filter(isSet));
  const rankOf = (name: string, index: number) => {
    if (schema.required?.includes(name)) return "required";
    if (setAtFirst.includes(name)) return "set";
    return properties.length <= SHORT_FORM || index < FIRST_OPTIONS || USUAL.test(name) ? "usual" : "other";
  };
  const {
    required = [],
    set = [],
    usual = [],
    other = [],
  } = Object.groupBy(properties, ({ name }, index) => rankOf(name, index));
  const shown = [...required, ...set, ...usual, ...other.filter(({ name }) => isOpen || isSet(name))];
  return (
    <Stack gap="md">
      {shown.map((property) => property.content)}
      {shown.length < properties.length && (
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
