// What the server can tell of a manifest without running it: its faults, its rows, and one inferred from a source.

import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { type Fault, pathOf } from "../manifest/faults";
import { type Database, type Manifest, type Options, type Pipeline, withDraft } from "../manifest/types";
import { answer, api, type Schemas } from "./client";
import { parseJson, toJson } from "./json";

const MIB = 1 << 20;
/** A fault is shown on its node, so it need not name it. */
const NODE_PREFIX = /^node \S+: /;

export interface Rows {
  columns: { name: string; type?: string | null }[];
  rows: (string | null)[][];
}

export interface Imported {
  /** Both resources, as YAML with comments. */
  manifest: string;
  database: Database;
  pipeline: Pipeline;
  preview: Rows;
}

/** Formats with an index at their end are sent whole. Of any other, the start is enough. */
async function sampleOf(file: File) {
  const isWhole = /\.(parquet|pq|arrow|feather|ipc|avro)$/i.test(file.name);
  if (isWhole && file.size > 32 * MIB) throw new Error(`${file.name} is over 32 MiB. Use a smaller file of its kind.`);
  const part = isWhole ? file : file.slice(0, MIB);
  const url = await new Promise<string>((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(part);
  });
  return { name: file.name, content: url.split(",")[1] ?? "", isCut: part.size < file.size };
}

/** The faults of a manifest, a moment after each edit. */
export function useCheck(manifest: Manifest, enabled: boolean): Fault[] {
  const [settled] = useDebouncedValue(manifest, 300);
  const body = useMemo(() => [settled.kind === "Pipeline" ? withDraft(settled, false) : settled], [settled]);
  const { data, error } = useQuery({
    queryKey: ["check", toJson(body)],
    queryFn: ({ signal }) => answer(api.POST("/api/v1/check", { body, signal })),
    placeholderData: keepPreviousData,
    gcTime: 0,
    // An empty canvas is a start, and not a fault.
    enabled: enabled && (settled.kind !== "Pipeline" || settled.spec.nodes.length > 0),
  });
  return useMemo(() => {
    if (error) return [{ path: [], message: `It cannot be checked: ${error.message}` }];
    return (data ?? []).map(({ field, message }) => ({
      path: pathOf(field),
      message: message.replace(NODE_PREFIX, ""),
    }));
  }, [data, error]);
}

export async function testPipeline(
  pipeline: Pipeline,
  databases: Database[],
  files: Record<string, File>,
  signal?: AbortSignal,
) {
  const samples = await Promise.all(Object.entries(files).map(async ([node, file]) => [node, await sampleOf(file)]));
  const body = {
    resources: [withDraft(pipeline, false), ...databases],
    inputs: Object.fromEntries(samples),
    rows: 100,
  };
  return (await answer(api.POST("/api/v1/test", { body, signal }))).nodes;
}

/** What is not to be guessed. */
export type Hints = Pick<Schemas["Import"], "decoder" | "options" | "dates" | "reject">;

export async function importSource(source: File | Options, hints: Hints) {
  const from = source instanceof File ? { file: await sampleOf(source) } : { reader: source };
  const body = { ...from, ...hints };
  return parseJson<Imported>(await answer(api.POST("/api/v1/import", { body, parseAs: "text" })));
}
