import "@xyflow/react/dist/style.css";
import "./Graph.css";

import { useComputedColorScheme } from "@mantine/core";
import {
  Background,
  type Edge,
  type OnNodesChange,
  ReactFlow,
  type ReactFlowProps,
  useEdgesState,
  useNodesState,
} from "@xyflow/react";
import { deepEqual } from "fast-equals";
import { useEffect, useMemo } from "react";
import { isReader, isWriter, linksOf } from "../manifest/graph";
import { NODE_SIZE, type Places, type Point } from "../manifest/layout";
import { useCatalogue } from "../manifest/schema";
import { kindOf, type Pipeline } from "../manifest/types";
import { type Card, NodeCard, type Remark } from "./NodeCard";

const NODE_TYPES = { card: NodeCard };
export const FIT = { padding: "36px", maxZoom: 1 } as const;

interface Props extends Omit<ReactFlowProps<Card, Edge>, "onSelect"> {
  pipeline: Pipeline;
  places: Places;
  remarks: Map<string, Remark>;
  selected?: string;
  onSelect?: (name?: string) => void;
  /** When a node is let go, or is moved by an arrow key. */
  onPlace?: (name: string, place: Point) => void;
}

/** Draws a pipeline. All that it keeps for itself is where a node is while it is dragged. */
export function Graph({ pipeline, places, remarks, selected, onSelect, onPlace, children, ...props }: Props) {
  const { kinds } = useCatalogue();
  const [cards, setCards, applyToCards] = useNodesState<Card>([]);
  const [edges, setEdges, applyToEdges] = useEdgesState<Edge>([]);
  const links = useMemo(() => linksOf(kinds, pipeline), [kinds, pipeline]);

  useEffect(() => {
    const nodes = new Map(pipeline.spec.nodes.map((node) => [node.name, node]));
    setCards((before) =>
      [...nodes].map(([id, node]) => {
        const old = before.find((card) => card.id === id);
        const kind = kindOf(node);
        const data = {
          kind,
          group: kinds.get(kind)?.group,
          hasInput: !isReader(kinds, node),
          hasOutput: !isWriter(kinds, node),
          ...remarks.get(id),
        };
        const position = old?.dragging ? old.position : (places.get(id) ?? { x: 0, y: 0 });
        const card = {
          ...old,
          ...NODE_SIZE,
          id,
          type: "card",
          ariaLabel: id,
          data,
          position,
          selected: id === selected,
        };
        return old && deepEqual(old, card) ? old : card;
      }),
    );
  }, [kinds, pipeline, places, remarks, selected, setCards]);

  useEffect(
    () => setEdges(links.map((link) => ({ ...link, id: `${link.source} to ${link.target}` }))),
    [links, setEdges],
  );

  const onNodesChange: OnNodesChange<Card> = (changes) => {
    applyToCards(changes);
    const selections = changes.getByType("select");
    if (selections.length) onSelect?.(selections.find((change) => change.selected)?.id);
    for (const { id, position, dragging } of changes.getByType("position")) {
      if (position && !dragging) onPlace?.(id, position);
    }
  };

  return (
    <ReactFlow
      nodes={cards}
      edges={edges}
      nodeTypes={NODE_TYPES}
      onNodesChange={onNodesChange}
      onEdgesChange={applyToEdges}
      forceColorMode={useComputedColorScheme()}
      fitViewOptions={FIT}
      minZoom={0.1}
      maxZoom={1.5}
      selectionKeyCode={null}
      multiSelectionKeyCode={null}
      {...props}
    >
      <Background gap={20} color="var(--mantine-color-default-border)" />
      {children}
    </ReactFlow>
  );
}
