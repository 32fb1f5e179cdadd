// What the parts of the builder share: the pipeline, its faults, the selected node, and the edits to the graph.

import { useMemo, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { usePermissions } from "../../api/resources";
import { useCheck } from "../../api/trials";
import type { WorkingCopy } from "../../editing/useWorkingCopy";
import type { Fault } from "../../manifest/faults";
import * as graph from "../../manifest/graph";
import {
  freePlace,
  isPlacedByHand,
  NODE_GAP,
  NODE_SIZE,
  placesOf,
  type Point,
  withPlaces,
} from "../../manifest/layout";
import { blankOptions, unfilled, useCatalogue } from "../../manifest/schema";
import { freeName, kindOf, type Node, optionsOf, type Pipeline, withSpec } from "../../manifest/types";
import { titleOf } from "../../ui/format";

export type Builder = ReturnType<typeof useBuilder>;
export type Tab = "node" | "pipeline" | "yaml";

/** The server stops at the first kind of fault that it finds, so empty options are named here. */
function unfilledFaults(kinds: graph.Kinds, pipeline: Pipeline): Fault[] {
  return pipeline.spec.nodes.flatMap((node, index) => {
    const kind = kindOf(node);
    const keys = unfilled(kinds.get(kind)?.options ?? {}, optionsOf(node));
    return keys.map((key) => ({ path: ["spec", "nodes", index, kind, key], message: `${titleOf(key)} is required.` }));
  });
}

export function useBuilder(copy: WorkingCopy<Pipeline>) {
  const { manifest: pipeline, edit } = copy;
  const { kinds } = useCatalogue();
  const canEdit = !!usePermissions().edit;
  const [selectedName, setSelected] = useState<string>();
  const [tab, setTab] = useState<Tab>("node");
  const nameBox = useRef<HTMLInputElement>(null);
  const places = useMemo(() => placesOf(kinds, pipeline), [kinds, pipeline]);
  const checked = useCheck(pipeline, canEdit);
  const faults = useMemo(() => {
    const own = unfilledFaults(kinds, pipeline);
    const isRepeat = ({ path }: Fault) => path.length > 3 && own.some((fault) => fault.path[2] === path[2]);
    return pipeline.spec.nodes.length ? [...own, ...checked.filter((fault) => !isRepeat(fault))] : [];
  }, [kinds, pipeline, checked]);
  const selected = pipeline.spec.nodes.find((node) => node.name === selectedName);

  function select(name?: string) {
    setSelected(name);
    if (name && tab === "pipeline") setTab("node");
  }

  const placed = (edited: Pipeline, name: string, place: Point) => withPlaces(edited, new Map(places).set(name, place));

  return {
    pipeline,
    kinds,
    places,
    faults,
    selected,
    canEdit,
    tab,
    setTab,
    select,
    nameBox,

    startRenaming(name: string) {
      flushSync(() => {
        setSelected(name);
        setTab("node");
      });
      nameBox.current?.select();
    },

    /** With no place, it goes into the stream after the selected node. */
    add(kind: string, place?: Point) {
      const node: Node = { name: graph.nameFor(pipeline, kind), [kind]: blankOptions(kinds.get(kind)?.options ?? {}) };
      if (place) edit(placed(graph.addNode(kinds, pipeline, node), node.name, place));
      else if (!selected || graph.isReader(kinds, node) || graph.isWriter(kinds, selected))
        edit(graph.addNode(kinds, pipeline, node));
      else edit(graph.insertAfter(kinds, pipeline, selected.name, node));
      select(node.name);
    },

    duplicate(name: string) {
      const original = graph.wired(kinds, pipeline).find((node) => node.name === name);
      const twin = { ...original, name: freeName(name, graph.namesIn(pipeline)) };
      const { x, y } = places.get(name) ?? { x: 0, y: 0 };
      const edited = graph.addNode(kinds, pipeline, twin);
      edit(
        isPlacedByHand(pipeline)
          ? placed(edited, twin.name, freePlace(places, { x, y: y + NODE_SIZE.height + NODE_GAP }))
          : edited,
      );
      select(twin.name);
    },

    rename(old: string, name: string) {
      const [edited, place] = [graph.renameNode(kinds, pipeline, old, name), places.get(old)];
      const others = new Map([...places].filter(([other]) => other !== old));
      edit(place && isPlacedByHand(pipeline) ? withPlaces(edited, others.set(name, place)) : edited);
      setSelected((now) => (now === old ? name : now));
    },

    replace: (old: Node, node: Node) =>
      edit(
        withSpec(pipeline, { nodes: pipeline.spec.nodes.map((other) => (other === old ? node : other)) }),
        `node ${node.name}`,
      ),
    remove: (name: string) => edit(graph.removeNode(kinds, pipeline, name)),
    place: (name: string, place: Point) => edit(placed(pipeline, name, place), `place ${name}`),
    layOut: () => edit(withPlaces(pipeline)),
    setInputs: (name: string, inputs: string[]) => edit(graph.setInputs(kinds, pipeline, name, () => inputs)),
    connect: (link: graph.Link) => edit(graph.connect(kinds, pipeline, link)),
    disconnect: (link: graph.Link) => edit(graph.disconnect(kinds, pipeline, link)),
    reconnect: (old: graph.Link, link: graph.Link) => edit(graph.reconnect(kinds, pipeline, old, link)),
  };
}
