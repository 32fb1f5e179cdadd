// A pipeline's graph, and the edits to it. A node's `inputs` default to the node above, so each edit works on
// explicit inputs, and then leaves out those that the default gives.

import { deepEqual } from "fast-equals";
import type { NodeKind } from "./schema";
import { freeName, kindOf, type Node, type Pipeline, withSpec } from "./types";

export type Kinds = Map<string, NodeKind>;
type Wired = Node & { inputs: string[] };

export interface Link {
  source: string;
  target: string;
}

export const maxInputs = (kinds: Kinds, node: Node) => kinds.get(kindOf(node))?.maxInputs ?? 1;
export const isReader = (kinds: Kinds, node: Node) => maxInputs(kinds, node) === 0;
export const isWriter = (kinds: Kinds, node: Node) => kinds.get(kindOf(node))?.group === "Writers";
export const namesIn = (pipeline: Pipeline) => pipeline.spec.nodes.map((node) => node.name);

function defaultInputs(kinds: Kinds, nodes: Node[], index: number) {
  const [above, node] = [nodes[index - 1], nodes[index]];
  return above && node && !isReader(kinds, node) ? [above.name] : [];
}

export const wired = (kinds: Kinds, { spec: { nodes } }: Pipeline): Wired[] =>
  nodes.map((node, index) => ({ ...node, inputs: node.inputs ?? defaultInputs(kinds, nodes, index) }));

function rewire(kinds: Kinds, pipeline: Pipeline, edit: (nodes: Wired[]) => Wired[]): Pipeline {
  const edited = edit(wired(kinds, pipeline));
  const nodes = edited.map(({ name, inputs, ...kind }, index) =>
    deepEqual(inputs, defaultInputs(kinds, edited, index)) ? { name, ...kind } : { name, inputs, ...kind },
  );
  return withSpec(pipeline, { nodes });
}

export function linksOf(kinds: Kinds, pipeline: Pipeline): Link[] {
  const names = new Set(namesIn(pipeline));
  return wired(kinds, pipeline).flatMap(({ name, inputs }) =>
    [...new Set(inputs)].filter((input) => names.has(input)).map((source) => ({ source, target: name })),
  );
}

function reachable(start: string, next: (name: string) => string[]) {
  const found = new Set([start]);
  for (const name of found) next(name).forEach((other) => found.add(other));
  return found;
}

/** The nodes of the unit that is named after this reader. */
export function nodesOfUnit(kinds: Kinds, pipeline: Pipeline, unit: string) {
  const links = linksOf(kinds, pipeline);
  const members = reachable(unit, (name) =>
    links.flatMap(({ source, target }) => (source === name ? [target] : target === name ? [source] : [])),
  );
  return pipeline.spec.nodes.filter((node) => members.has(node.name));
}

export function makesCycle(links: Link[], { source, target }: Link) {
  return reachable(target, (name) => links.filter((link) => link.source === name).map((link) => link.target)).has(
    source,
  );
}

export const setInputs = (kinds: Kinds, pipeline: Pipeline, name: string, edit: (node: Wired) => string[]) =>
  rewire(kinds, pipeline, (nodes) =>
    nodes.map((node) => (node.name === name ? { ...node, inputs: edit(node) } : node)),
  );

/** A node that has all the inputs that it can take gives up its last. */
export const connect = (kinds: Kinds, pipeline: Pipeline, { source, target }: Link) =>
  setInputs(kinds, pipeline, target, (node) =>
    node.inputs.includes(source) ? node.inputs : [...node.inputs.slice(0, maxInputs(kinds, node) - 1), source],
  );

export const disconnect = (kinds: Kinds, pipeline: Pipeline, { source, target }: Link) =>
  setInputs(kinds, pipeline, target, ({ inputs }) => inputs.filter((input) => input !== source));

/** The order of a `merge`'s inputs matters, so a new source takes the place of the old. */
export function reconnect(kinds: Kinds, pipeline: Pipeline, old: Link, link: Link) {
  if (old.target !== link.target) return connect(kinds, disconnect(kinds, pipeline, old), link);
  return setInputs(kinds, pipeline, link.target, ({ inputs }) => [
    ...new Set(inputs.map((input) => (input === old.source ? link.source : input))),
  ]);
}

const replacing = (nodes: Wired[], old: string, now: string[]) =>
  nodes.map((node) => ({
    ...node,
    inputs: [...new Set(node.inputs.flatMap((input) => (input === old ? now : [input])))],
  }));

export const addNode = (kinds: Kinds, pipeline: Pipeline, node: Node) =>
  rewire(kinds, pipeline, (nodes) => [...nodes, { ...node, inputs: node.inputs ?? [] }]);

/** Puts a node into the stream after another, or for a writer, beside what follows. */
export function insertAfter(kinds: Kinds, pipeline: Pipeline, after: string, node: Node) {
  return rewire(kinds, pipeline, (nodes) => {
    const others = isWriter(kinds, node) ? nodes : replacing(nodes, after, [node.name]);
    return others.toSpliced(nodes.findIndex(({ name }) => name === after) + 1, 0, { ...node, inputs: [after] });
  });
}

/** What the node fed is then fed by the node's own input. */
export function removeNode(kinds: Kinds, pipeline: Pipeline, name: string) {
  const edited = rewire(kinds, pipeline, (nodes) => {
    const feeding = nodes.find((node) => node.name === name)?.inputs.slice(0, 1) ?? [];
    return replacing(nodes, name, feeding).filter((node) => node.name !== name);
  });
  return withSpec(edited, { units: pipeline.spec.units?.filter((unit) => unit.name !== name) });
}

export function renameNode(kinds: Kinds, pipeline: Pipeline, old: string, name: string) {
  const rename = <T extends { name: string }>(item: T) => (item.name === old ? { ...item, name } : item);
  const edited = rewire(kinds, pipeline, (nodes) => replacing(nodes, old, [name]).map(rename));
  return withSpec(edited, { units: pipeline.spec.units?.map(rename) });
}

export const nameFor = (pipeline: Pipeline, kind: string) =>
  freeName(
    kind.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`),
    namesIn(pipeline),
  );
