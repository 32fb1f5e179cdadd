// The index of the package would bring in Ajv, which compiles code, as the content security policy forbids.
import Form from "@rjsf/core/lib/components/Form.js";
import type { RJSFSchema, ValidatorType } from "@rjsf/utils";
import { useId, useMemo } from "react";
import { isRecord } from "../api/json";
import type { Fault } from "../manifest/faults";
import type { Schema } from "../manifest/schema";
import type { Options } from "../manifest/types";
import { Problem } from "../ui/Problem";
import { FormContext } from "./context";
import { fields } from "./fields";
import { prepare } from "./prepare";
import { templates } from "./templates";

// The library compares values by their JSON, and a long integer is a bigint, which has none.
Object.assign(BigInt.prototype, {
  toJSON(this: bigint) {
    return String(this);
  },
});

// The server does the checking, with the same code that will run the manifest.
const validator: ValidatorType = {
  isValid: () => true,
  rawValidation: () => ({}),
  validateFormData: () => ({ errors: [], errorSchema: {} }),
};
const NO_DEFAULTS = {
  emptyObjectFields: "skipDefaults",
  arrayMinItems: { populate: "never" },
  constAsDefaults: "never",
} as const;
const NO_FAULTS: Fault[] = [];

function withoutUnset(value: unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => withoutUnset(item === undefined ? {} : item));
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, item]) => (item === undefined ? [] : [[key, withoutUnset(item)]])),
  );
}

interface Props {
  schema: Schema;
  value: Options;
  /** Without it, the form only shows the value. */
  onChange?: (value: Options) => void;
  /** With paths from `value`. */
  faults?: Fault[];
}

/** A form for any object in the schema. It changes only the options that the user does. */
export function SchemaForm({ schema, value, onChange, faults = NO_FAULTS }: Props) {
  const prepared = useMemo(() => prepare(schema) as RJSFSchema, [schema]);
  const isReadOnly = !onChange;
  const context = useMemo(() => ({ value, faults, isReadOnly }), [value, faults, isReadOnly]);
  const homeless = faults.filter(({ path: [key] }) => !schema.properties?.[key ?? ""]);
  return (
    <FormContext value={context}>
      <Problem mb="sm">{homeless.map((fault) => fault.message).join("\n")}</Problem>
      <Form
        tagName="div"
        idPrefix={useId()}
        schema={prepared}
        formData={isRecord(value) ? value : {}}
        // Without an id, it is the library that has changed something.
        onChange={({ formData }, id) => id && onChange?.(withoutUnset(formData ?? {}) as Options)}
        experimental_defaultFormStateBehavior={NO_DEFAULTS}
        {...{ validator, fields, templates }}
      >
        <></>
      </Form>
    </FormContext>
  );
}
