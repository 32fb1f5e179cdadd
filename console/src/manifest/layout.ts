// Where nodes are drawn. Once somebody places one, the places are kept in an annotation; until then they are computed.

import { Graph, layout } from "@dagrejs/dagre";
import { type Kinds, linksOf, namesIn } from "./graph";
import { type Pipeline, withEntry } from "./types";

const LAYOUT = "weir.dev/layout";
export const NODE_SIZE = { width: 184, height: 60 };
export const NODE_GAP = 44;

export interface Point {
  x: number;
  y: number;
}

export type Places = Map<string, Point>;

function storedPlaces(pipeline: Pipeline): Places {
  try {
    const stored = Object.entries<[number, number]>(JSON.parse(pipeline.metadata.annotations?.[LAYOUT] ?? "{}"));
    return new Map(stored.map(([name, [x, y]]) => [name, { x: Number(x) || 0, y: Number(y) || 0 }]));
  } catch {
    return new Map();
  }
}

function computedPlaces(kinds: Kinds, pipeline: Pipeline): Places {
  const names = namesIn(pipeline);
  // By number, since dagre keeps its nodes in a plain object.
  const idOf = (name: string) => String(names.indexOf(name));
  const graph = new Graph().setGraph({ rankdir: "LR", ranksep: NODE_GAP, nodesep: 56, ranker: "tight-tree" });
  names.forEach((name) => graph.setNode(idOf(name), { ...NODE_SIZE }));
  linksOf(kinds, pipeline).forEach(({ source, target }) => graph.setEdge(idOf(source), idOf(target), {}));
  layout(graph);
  return new Map(names.map((name) => [name, { x: graph.node(idOf(name)).x, y: graph.node(idOf(name)).y }]));
}

/** The point, or the first below it at which a node would cover no other. */
export function freePlace(places: Places, { x, y }: Point): Point {
  const isCovered = [...places.values()].some(
    (other) => Math.abs(other.x - x) < NODE_SIZE.width && Math.abs(other.y - y) < NODE_SIZE.height + 20,
  );
  return isCovered ? freePlace(places, { x, y: y + NODE_SIZE.height + NODE_GAP }) : { x, y };
}

export function placesOf(kinds: Kinds, pipeline: Pipeline): Places {
  const names = namesIn(pipeline);
  const places = new Map([...storedPlaces(pipeline)].filter(([name]) => names.includes(name)));
  if (!places.size) return computedPlaces(kinds, pipeline);
  const links = linksOf(kinds, pipeline);
  for (const name of names.filter((name) => !places.has(name))) {
    const input = places.get(links.find((link) => link.target === name)?.source ?? "");
    places.set(
      name,
      freePlace(places, input ? { x: input.x + NODE_SIZE.width + NODE_GAP, y: input.y } : { x: 0, y: 0 }),
    );
  }
  return places;
}

export const isPlacedByHand = (pipeline: Pipeline) => storedPlaces(pipeline).size > 0;

/** With no places, the layout is automatic again. */
export function withPlaces(pipeline: Pipeline, places?: Places) {
  const stored = places && Object.fromEntries([...places].map(([name, { x, y }]) => [name, [x, y].map(Math.round)]));
  return withEntry(pipeline, "annotations", LAYOUT, stored && JSON.stringify(stored));
}
