// The manifests' JSON Schema, which is all that the console knows of the kinds of node.

import { useSuspenseQuery } from "@tanstack/react-query";
import { answer, api } from "../api/client";
import type { Options } from "./types";

export interface Schema {
  $ref?: string;
  $id?: string;
  type?: string | string[];
  title?: string;
  description?: string;
  default?: unknown;
  const?: unknown;
  enum?: unknown[];
  examples?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  required?: string[];
  items?: Schema;
  oneOf?: Schema[];
  anyOf?: Schema[];
  allOf?: Schema[];
  definitions?: Record<string, Schema>;
  "x-default"?: unknown;
  "x-language"?: string;
  "x-group"?: string;
  "x-inputs"?: [number, number | null];
}

export interface NodeKind {
  key: string;
  description: string;
  group: string;
  maxInputs: number;
  options: Schema;
}

export interface Catalogue {
  kinds: Map<string, NodeKind>;
  pipelineSpec: Schema;
  databaseSpec: Schema;
  table: Schema;
}

/** Puts each reference's target in its place, and takes the null out of optional values. */
export function inline(schema: Schema, root: unknown): Schema {
  if (typeof schema !== "object") return {};
  const { $ref, allOf, anyOf, oneOf, ...own } = schema;
  const target = $ref
    ?.split("/")
    .slice(1)
    .reduce((within, key) => (within as Options)[key], root) as Schema | undefined;
  const choices = (target ? [target] : (allOf ?? anyOf ?? oneOf ?? []))
    .filter((choice) => choice.type !== "null")
    .map((choice) => inline(choice, root));
  if (own.type) own.type = [own.type].flat().find((type) => type !== "null");
  if (own.items) own.items = inline(own.items, root);
  if (own.properties) {
    own.properties = Object.fromEntries(
      Object.entries(own.properties).map(([key, value]) => [key, inline(value, root)]),
    );
  }
  if (choices.length === 1) return { ...choices[0], ...own };
  const words = choices.map((choice) => choice.enum ?? (choice.const === undefined ? undefined : [choice.const]));
  return choices.length && words.every(Boolean) ? { ...own, type: "string", enum: words.flat() } : own;
}

export function without(schema: Schema, ...keys: string[]): Schema {
  const properties = Object.entries(schema.properties ?? {}).filter(([key]) => !keys.includes(key));
  return {
    ...schema,
    properties: Object.fromEntries(properties),
    required: schema.required?.filter((key) => !keys.includes(key)),
  };
}

function catalogueOf(root: Schema): Catalogue {
  const kinds = (root.definitions?.Node?.oneOf ?? []).map((entry): [string, NodeKind] => {
    const key = entry.required?.[0] ?? "";
    const options = inline(entry.properties?.[key] ?? {}, root);
    const maxInputs = entry["x-inputs"]?.[1] ?? Infinity;
    return [
      key,
      { key, description: entry.description ?? "", group: entry["x-group"] ?? "Transforms", maxInputs, options },
    ];
  });
  const specOf = (kind: string) => inline(root.definitions?.[kind] ?? {}, root).properties?.spec ?? {};
  const database = specOf("Database");
  return {
    kinds: new Map(kinds),
    pipelineSpec: without(specOf("Pipeline"), "nodes", "suspend"),
    databaseSpec: without(database, "tables"),
    table: database.properties?.tables?.items ?? {},
  };
}

const FOR_GOOD = { staleTime: Infinity, gcTime: Infinity, structuralSharing: false };

export function useCatalogue() {
  const queryFn = async () => catalogueOf((await answer(api.GET("/api/v1/schema"))) as Schema);
  return useSuspenseQuery({ queryKey: ["schema"], queryFn, ...FOR_GOOD }).data;
}

export function useGetDataSchema() {
  const queryFn = async () =>
    inline({ $ref: "#/components/schemas/DataRequest" }, await answer(api.GET("/api/v1/openapi.json")));
  return useSuspenseQuery({ queryKey: ["openapi"], queryFn, ...FOR_GOOD }).data;
}

export const emptyOf = (schema?: Schema) =>
  schema?.type === "array" ? [] : schema?.type === "string" && !schema.enum ? "" : undefined;

/** A new node has its required lists and texts, empty, so that it can be saved in a draft as it is. */
export const blankOptions = (schema: Schema): Options =>
  Object.fromEntries(
    (schema.required ?? [])
      .map((key) => [key, emptyOf(schema.properties?.[key])])
      .filter(([, value]) => value !== undefined),
  );

/** The required options that are still empty. */
export const unfilled = (schema: Schema, options: Options) =>
  (schema.required ?? []).filter((key) => options[key] == null || (options[key] as string | unknown[]).length === 0);
