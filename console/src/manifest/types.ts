// Only what the console itself looks at. Every other field is carried along untouched, and its form comes from the schema.

export type Options = Record<string, unknown>;

/** Besides these, a node has one key that says what it is. */
export interface Node extends Options {
  name: string;
  inputs?: string[];
}

export interface Column extends Options {
  name: string;
  type: string;
}

export interface Table extends Options {
  name: string;
  timeColumn?: string;
  columns: Column[];
}

interface Resource<K, Spec> {
  apiVersion: string;
  kind: K;
  metadata: {
    name: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
    resourceVersion?: string;
  };
  spec: Spec & Options;
  status?: { conditions?: { type: string; status: string; reason: string; message: string }[] };
}

export type Pipeline = Resource<
  "Pipeline",
  { nodes: Node[]; suspend?: boolean; units?: (Options & { name: string })[] }
>;
export type Database = Resource<"Database", { tables: Table[] }>;
export type Manifest = Pipeline | Database;
export type Kind = Manifest["kind"];

const PACKAGE = "weir.dev/package";

export function blank<M extends Manifest>(kind: M["kind"], name: string): M {
  const spec = kind === "Pipeline" ? { suspend: true, nodes: [] } : { tables: [] };
  return { apiVersion: "weir.dev/v1alpha1", kind, metadata: { name }, spec } as unknown as M;
}

export const withSpec = <M extends Manifest>(manifest: M, change: Partial<M["spec"]>): M => ({
  ...manifest,
  spec: { ...manifest.spec, ...change },
});

export const withMetadata = <M extends Manifest>(manifest: M, change: Partial<M["metadata"]>): M => ({
  ...manifest,
  metadata: { ...manifest.metadata, ...change },
});

/** Sets one label or annotation or, with no value, removes it. */
export function withEntry<M extends Manifest>(manifest: M, map: "labels" | "annotations", key: string, value?: string) {
  const { [key]: old, ...others } = manifest.metadata[map] ?? {};
  const entries = value ? { ...others, [key]: value } : others;
  return withMetadata(manifest, { [map]: Object.keys(entries).length ? entries : undefined } as Partial<M["metadata"]>);
}

export const packageOf = (manifest: Manifest) => manifest.metadata.labels?.[PACKAGE] ?? "";
export const withPackage = <M extends Manifest>(manifest: M, name: string) =>
  withEntry(manifest, "labels", PACKAGE, name);
export const withDraft = (pipeline: Pipeline, isDraft: boolean) =>
  withSpec(pipeline, { suspend: isDraft || undefined });

/** A stored resource, less what the server and kubectl add to it. */
export function asWritten<M extends Manifest>({ apiVersion, kind, metadata, spec }: M): M {
  const { name, labels, annotations } = metadata;
  const written = { apiVersion, kind, metadata: { name, labels, annotations }, spec } as M;
  return withEntry(written, "annotations", "kubectl.kubernetes.io/last-applied-configuration");
}

export const kindOf = (node: Node) => Object.keys(node).find((key) => key !== "name" && key !== "inputs") ?? "";
export const optionsOf = (node: Node) => (node[kindOf(node)] ?? {}) as Options;

/** The name, or else the first of `name-2`, `name-3`… that is free. */
export function freeName(name: string, taken: string[]) {
  let free = name;
  for (let number = 2; taken.includes(free); number++) free = `${name.replace(/-\d+$/, "")}-${number}`;
  return free;
}

export const nameFault = (name: string) =>
  /^[a-z0-9][a-z0-9-]{0,30}[a-z0-9]$/.test(name)
    ? undefined
    : "Use 2 to 32 lowercase letters, digits and hyphens, with no hyphen at an end.";

export const pageOf = (kind: Kind, name: string) => `/${kind.toLowerCase()}s/${encodeURIComponent(name)}`;
export const editorOf = (kind: Kind, name: string) => pageOf(kind, name) + (kind === "Pipeline" ? "/edit" : "");
