// Joins the controls to the form library.

import { Box, Switch } from "@mantine/core";
import type { FieldProps } from "@rjsf/utils";
import { type ComponentType, use } from "react";
import { isRecord } from "../api/json";
import { faultsUnder } from "../manifest/faults";
import { emptyOf, type Schema } from "../manifest/schema";
import { titleOf } from "../ui/format";
import { Prose } from "../ui/Prose";
import { ColumnsControl } from "./ColumnsControl";
import { FormContext } from "./context";
import * as controls from "./controls";
import type { Control } from "./prepare";

function useControl({ name, schema: given, formData, required, fieldPathId: { path }, onChange }: FieldProps) {
  const schema = given as Schema;
  const { faults, isReadOnly } = use(FormContext);
  const own = faultsUnder(faults, ...path).filter((fault) => schema.$id !== "optional" || !fault.path.length);
  return {
    name,
    schema,
    value: formData ?? undefined,
    onChange: (value: unknown) => isReadOnly || onChange(value ?? (required ? emptyOf(schema) : undefined), path),
    faults: own,
    frame: {
      label: titleOf(name),
      description: schema.description && <Prose>{schema.description}</Prose>,
      error: own.length > 0 && <Prose>{own.map((fault) => fault.message).join(" ")}</Prose>,
      required,
    },
    isReadOnly,
  };
}

/** A value that does not fit its control, as one typed in the YAML view may not, is edited as YAML. */
function field<T>(Fitting: ComponentType<controls.ControlProps<T>>, fits: (value: unknown) => boolean) {
  return function Field(props: FieldProps) {
    const control = useControl(props);
    return control.value === undefined || fits(control.value) ? (
      <Fitting {...control} />
    ) : (
      <controls.Yaml {...control} />
    );
  };
}

/** A group of options that may be absent. Even an empty one means something: `tls: {}` turns TLS on. */
function OptionalField(props: FieldProps) {
  const { value, onChange, frame, isReadOnly } = useControl(props);
  const ObjectField = props.registry.fields.ObjectField as ComponentType<FieldProps>;
  return (
    <div>
      <Switch
        {...frame}
        checked={!!value}
        aria-readonly={isReadOnly}
        onChange={() => onChange(value ? undefined : {})}
      />
      {isRecord(value) && (
        <Box mt="sm" ml="md" pl="md" style={{ borderLeft: "2px solid var(--line)" }}>
          <ObjectField {...props} />
        </Box>
      )}
    </div>
  );
}

const isText = (value: unknown) => typeof value === "string";
const isLine = (value: unknown) => isText(value) && !value.includes("\n");
const listOf = (fits: (item: unknown) => boolean) => (value: unknown) => Array.isArray(value) && value.every(fits);

export const fields: Record<Control, ComponentType<FieldProps>> = {
  text: field(controls.Text, (value) => isText(value) && !/[\n\t]/.test(value)),
  name: field(controls.Name, isLine),
  secret: field(controls.Secret, (value) => isRecord(value) && isLine(value.name)),
  code: field(controls.Code, isText),
  choice: field(controls.Choice, isText),
  toggle: field(controls.Toggle, (value) => typeof value === "boolean"),
  lines: field(controls.Lines, listOf(isLine)),
  columns: field(
    ColumnsControl,
    listOf((column) => isRecord(column) && isText(column.name) && isText(column.type)),
  ),
  yaml: field(controls.Yaml, () => true),
  optional: OptionalField,
};
