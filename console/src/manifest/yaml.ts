import { Document, isMap, isNode, isScalar, isSeq, parse, parseAllDocuments, parseDocument, visit } from "yaml";
import { isRecord, narrow } from "../api/json";
import type { Path } from "./faults";
import type { Kind, Manifest } from "./types";

export const parseYaml = (text: string): unknown =>
  parse(text, (_, value) => (typeof value === "bigint" ? narrow(value) : value), {
    intAsBigInt: true,
    logLevel: "error",
  });

/** Short lists of scalars, and short items of lists, go on one line, as people write them. */
export function toYaml(value: unknown) {
  // kubectl reads YAML 1.1, in which a bare `y` or `on` is a boolean.
  const document = new Document(value, { aliasDuplicateObjects: false, compat: "yaml-1.1" });
  const isShort = (items: unknown[]) =>
    items.every((item) => isScalar(item) && !String(item.value).includes("\n")) && items.join().length < 50;
  visit(document, {
    Seq: (_, list) => void (list.flow = isShort(list.items)),
    Map: (key, map) => void (map.flow = typeof key === "number" && isShort(map.items.map((pair) => pair.value))),
  });
  return document.toString({ lineWidth: 0, flowCollectionPadding: false });
}

const isNamed = (value: unknown) => isRecord(value) && typeof value.name === "string";
const isListOf = (value: unknown, fits: (item: unknown) => boolean) => Array.isArray(value) && value.every(fits);
const isText = (value: unknown) => typeof value === "string";

/** Throws unless it has the shape that the editors need to draw it. The server checks the rest. */
export function parseManifest<M extends Manifest>(text: string, kind: Kind): M {
  const manifest = parseYaml(text);
  const need = (holds: boolean, what: string) => {
    if (!holds) throw new Error(`A ${kind} needs ${what}.`);
  };
  const { kind: given, metadata, spec } = (isRecord(manifest) ? manifest : {}) as Partial<Manifest>;
  need(given === kind, `\`kind: ${kind}\``);
  need(isNamed(metadata), "a `metadata.name`");
  need(
    Object.values({ ...metadata?.labels, ...metadata?.annotations }).every(isText),
    "labels and annotations that are text",
  );
  if (kind === "Pipeline") {
    need(isListOf(spec?.nodes, isNamed), "a list `spec.nodes`, each with a `name`");
    need(
      (spec?.nodes as Record<string, unknown>[]).every((node) => isListOf(node.inputs ?? [], isText)),
      "`inputs` that are lists of names",
    );
    need(isListOf(spec?.units ?? [], isNamed), "a `name` in each of `spec.units`");
  } else {
    const isTable = (table: unknown) => isRecord(table) && isNamed(table) && isListOf(table.columns, isNamed);
    need(isListOf(spec?.tables, isTable), "a list `spec.tables`, each with a `name` and named `columns`");
  }
  return manifest as M;
}

/** Other kinds of resource, such as Secrets, are passed over. */
export const parseManifests = (text: string) =>
  parseAllDocuments(text, { intAsBigInt: true }).flatMap((document) => {
    const kind = document.get("kind");
    if (document.errors[0]) throw document.errors[0];
    return kind === "Pipeline" || kind === "Database" ? [parseManifest(String(document), kind)] : [];
  });

/** For each path, the first line of the deepest part of it that the text has. */
export function placesOf(text: string, paths: Path[]) {
  const document = parseDocument(text);
  return paths.map((path) => {
    const parts = path.map((_, index) => document.getIn(path.slice(0, index + 1), true));
    const [from = 0, to = 0] = parts.findLast(isNode)?.range ?? [];
    return { from, to: Math.min(to, `${text}\n`.indexOf("\n", from)) };
  });
}

/** What `weir import` remarks on the columns, in comments: for example, why one is text. */
export function columnNotes(manifest: string) {
  const columns = parseAllDocuments(manifest)[0]?.getIn(["spec", "tables", 0, "columns"]);
  const noted = isSeq(columns) ? columns.items.filter(isMap).filter((column) => column.comment) : [];
  return noted.map((column) => `\`${column.get("name")}\`:${column.comment}`);
}
