export type Path = (string | number)[];

export interface Fault {
  path: Path;
  message: string;
}

/** `spec.nodes[2].filter` becomes `["spec", "nodes", 2, "filter"]`. */
export const pathOf = (field: string): Path =>
  [...field.matchAll(/\[(\d+)\]|[^.[]+/g)].map(([key, index]) => (index === undefined ? key : Number(index)));

/** The faults at or below a path, with their paths from there. */
export const faultsUnder = (faults: Fault[], ...prefix: Path): Fault[] =>
  faults
    .filter(({ path }) => prefix.every((step, index) => path[index] === step))
    .map(({ path, message }) => ({ path: path.slice(prefix.length), message }));
