// Picks the control for each option. The form library finds a custom field by the `$id` of its schema.

import type { Schema } from "../manifest/schema";

export type Control =
  "text" | "name" | "secret" | "code" | "choice" | "toggle" | "lines" | "columns" | "optional" | "yaml";

/** Options that name something which the console can suggest. */
const NAMES = ["database", "table", "timeColumn"];

function controlFor(key: string, schema: Schema, isRequired: boolean): Control | undefined {
  const { type, items, properties } = schema;
  if (key === "secretRef") return "secret";
  // Kubernetes' own types are too deep for a form, and are known by their YAML.
  if (key === "podTemplate") return "yaml";
  if (schema.enum) return "choice";
  if (type === "boolean") return "toggle";
  if (type === "string") return schema["x-language"] ? "code" : NAMES.includes(key) ? "name" : "text";
  if (items?.type === "string") return "lines";
  if (items?.properties) return items.properties.name && items.properties.type ? "columns" : undefined;
  if (properties) return isRequired ? undefined : "optional";
  return "yaml";
}

function prepareOption(key: string, schema: Schema, isRequired: boolean): Schema {
  // The library would write defaults into the manifest, so they become hints.
  const { default: fallback, items, ...rest } = schema;
  const $id = controlFor(key, schema, isRequired);
  const hinted = { ...rest, $id, "x-default": fallback };
  if ($id === "optional" || !$id) return items ? { ...hinted, items: prepare(items) } : prepare(hinted);
  const { properties, additionalProperties, required, ...leaf } = hinted;
  return $id === "columns" ? { ...leaf, items } : leaf;
}

export function prepare({ properties = {}, additionalProperties, ...schema }: Schema): Schema {
  const prepared = Object.entries(properties).map(([key, option]) => [
    key,
    prepareOption(key, option, !!schema.required?.includes(key)),
  ]);
  return { ...schema, type: "object", properties: Object.fromEntries(prepared) };
}
