// What the user has chosen in the wizard, and the manifests that come of it.

import type { Hints, Imported } from "../../api/trials";
import {
  asWritten,
  blank,
  type Database,
  freeName,
  kindOf,
  type Options,
  packageOf,
  type Pipeline,
  type Table,
  withMetadata,
  withPackage,
  withSpec,
} from "../../manifest/types";

export const FILE = "file";
export const STEPS = ["Reader", "Decoder", "Schema", "Writer", "Name"] as const;

export interface Choices {
  step: number;
  /** A kind of reader, or `FILE`. */
  source?: string;
  /** By kind, so that trying another loses nothing. */
  readers: Record<string, Options>;
  hints: Hints;
  /** The name of the file that was read. */
  fileName?: string;
  /** What the server made of the source. The rest of the choices start from it. */
  inferred?: Omit<Imported, "preview">;
  table?: Table;
  /** The options of `writeDatabase`. */
  writer: Options & { database?: string; table?: string };
  name: string;
  packageName: string;
}

export const NO_CHOICES: Choices = {
  step: 0,
  readers: { readKafka: { offset: "start" } },
  hints: {},
  writer: {},
  name: "",
  packageName: "",
};

/** The last one, since `decodeGzip` may come before it. */
export const decoderOf = (pipeline?: Pipeline) =>
  pipeline?.spec.nodes.findLast((node) => kindOf(node).startsWith("decode"));

/** The choices that follow from a new inference. Names that were chosen before stay. */
export function withInference(
  choices: Choices,
  { pipeline, database, manifest }: Imported,
  takenNames: string[],
): Choices {
  const inferredWriter = pipeline.spec.nodes.at(-1)?.writeDatabase as Options;
  return {
    ...choices,
    inferred: { pipeline, database, manifest },
    table: database.spec.tables[0],
    writer: { ...inferredWriter, ...choices.writer },
    name: choices.name || freeName(pipeline.metadata.name, takenNames),
    packageName: choices.name ? choices.packageName : packageOf(pipeline),
  };
}

/** Columns bind by name, so one that is renamed must say what the source calls it. */
export function followRename(before: Table | undefined, table: Table): Table {
  if (before?.columns.length !== table.columns.length) return table;
  const renames = before.columns.flatMap((old, index) => {
    const column = table.columns[index];
    return column && column.name !== old.name ? [{ old, column, index }] : [];
  });
  const [rename] = renames;
  // Several differ when columns are moved or loaded.
  if (!rename || renames.length > 1) return table;
  const { old, column, index } = rename;
  const from = old.from ?? old.name;
  const columns = table.columns.with(index, { ...column, from: from && from !== column.name ? from : undefined });
  return { ...table, columns, timeColumn: table.timeColumn === old.name ? column.name : table.timeColumn };
}

export interface Plan {
  pipeline: Pipeline;
  /** It is absent if the rows go to a table that exists. */
  database?: Database;
}

export function planOf(
  { inferred, table, writer, name, packageName }: Choices,
  databases: Database[],
): Plan | undefined {
  if (!inferred || !table) return undefined;
  const nodes = inferred.pipeline.spec.nodes.map((node) => {
    // An endpoint of the pipeline's own name is one that no other has.
    if (node.readUpload) return { ...node, readUpload: { ...node.readUpload, endpoint: name } };
    return node.writeDatabase ? { ...node, writeDatabase: writer } : node;
  });
  const pipeline = withPackage(withMetadata(withSpec(inferred.pipeline, { nodes }), { name }), packageName);

  const stored = databases.find(({ metadata }) => metadata.name === writer.database);
  if (stored?.spec.tables.some((other) => other.name === writer.table)) return { pipeline };
  const home = stored
    ? withMetadata(asWritten(stored), { resourceVersion: stored.metadata.resourceVersion })
    : withPackage(blank<Database>("Database", writer.database ?? ""), packageName);
  return {
    pipeline,
    database: withSpec(home, { tables: [...home.spec.tables, { ...table, name: writer.table ?? "" }] }),
  };
}
