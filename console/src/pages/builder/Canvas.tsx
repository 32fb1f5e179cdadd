import { Center, Paper } from "@mantine/core";
import { Panel, useReactFlow } from "@xyflow/react";
import { Maximize, Network, Workflow } from "lucide-react";
import { type DragEvent, useEffect, useMemo, useState } from "react";
import { FIT, Graph } from "../../graph/Graph";
import type { Remark } from "../../graph/NodeCard";
import { faultsUnder } from "../../manifest/faults";
import { linksOf, makesCycle } from "../../manifest/graph";
import { isPlacedByHand, NODE_SIZE, type Point } from "../../manifest/layout";
import { Empty } from "../../ui/Empty";
import { counted } from "../../ui/format";
import { IconButton } from "../../ui/IconButton";
import { Problem } from "../../ui/Problem";
import { CanvasMenu, type Clicked } from "./CanvasMenu";
import { DRAGGED_KIND } from "./Palette";
import type { Builder } from "./useBuilder";
import type { Test } from "./useTest";

const DELETE_KEYS = ["Delete", "Backspace"];

export function Canvas({ builder, test }: { builder: Builder; test: Test }) {
  const { pipeline, kinds, places, faults, canEdit } = builder;
  const { nodes } = pipeline.spec;
  const { fitView, screenToFlowPosition } = useReactFlow();
  const [clicked, setClicked] = useState<Clicked>();
  const [startedEmpty] = useState(!nodes.length);

  const remarks = useMemo(() => {
    const remarkOn = (name: string, index: number): Remark => {
      const tested = test.nodes.get(name);
      const problem = faultsUnder(faults, "spec", "nodes", index)[0]?.message ?? tested?.errors[0];
      return { problem, figures: tested?.columns.length ? counted(tested.count, "row") : undefined };
    };
    return new Map(nodes.map(({ name }, index) => [name, remarkOn(name, index)]));
  }, [nodes, faults, test.nodes]);

  // An automatic layout is kept in view as it grows.
  const automaticCount = isPlacedByHand(pipeline) ? 0 : nodes.length;
  useEffect(() => {
    const frame = requestAnimationFrame(() => automaticCount && fitView(FIT));
    return () => cancelAnimationFrame(frame);
  }, [automaticCount, test.isOpen, fitView]);

  function addAt(kind: string, onScreen: Point) {
    const { x, y } = screenToFlowPosition(onScreen);
    builder.add(kind, { x: x - NODE_SIZE.width / 2, y: y - NODE_SIZE.height / 2 });
  }
  function drop(event: DragEvent) {
    const kind = event.dataTransfer.getData(DRAGGED_KIND);
    if (kind) addAt(kind, { x: event.clientX, y: event.clientY });
  }
  function openMenu(event: Pick<MouseEvent, "preventDefault" | "clientX" | "clientY">, on?: Partial<Clicked>) {
    event.preventDefault();
    if (canEdit) setClicked({ ...on, at: { x: event.clientX, y: event.clientY } });
  }

  const general = faults.find(({ path }) => path[1] !== "nodes" || path.length < 3);
  return (
    <section aria-label="Graph" className="fill">
      <Graph
        pipeline={pipeline}
        places={places}
        remarks={remarks}
        fitView={!startedEmpty}
        selected={builder.selected?.name}
        onSelect={builder.select}
        onPlace={builder.place}
        nodesDraggable={canEdit}
        nodesConnectable={canEdit}
        edgesReconnectable={canEdit}
        connectionRadius={36}
        isValidConnection={(link) => !makesCycle(linksOf(kinds, pipeline), link)}
        onConnect={builder.connect}
        onReconnect={builder.reconnect}
        deleteKeyCode={canEdit ? DELETE_KEYS : null}
        onBeforeDelete={async ({ nodes: [node], edges: [edge] }) => {
          if (node) builder.remove(node.id);
          else if (edge) builder.disconnect(edge);
          // The graph follows the manifest.
          return false;
        }}
        onDragOver={(event) => event.preventDefault()}
        onDrop={drop}
        onPaneContextMenu={openMenu}
        onNodeContextMenu={(event, { id }) => openMenu(event, { node: id })}
        onEdgeContextMenu={(event, link) => openMenu(event, { link })}
      >
        {!nodes.length && (
          <Center h="100%" pos="relative">
            <Empty
              icon={Workflow}
              title="Start with a reader"
              hint="Drag a node from the palette, or right-click here. Then join the nodes from left to right, and end with a writer."
            />
          </Center>
        )}
        <Panel position="top-center">
          <Problem>{general?.message}</Problem>
        </Panel>
        <Panel position="bottom-left">
          <Paper withBorder p={2} display="flex">
            <IconButton label="Reset view" icon={Maximize} onClick={() => fitView(FIT)} />
            {canEdit && <IconButton label="Automatic layout" icon={Network} onClick={builder.layOut} />}
          </Paper>
        </Panel>
      </Graph>
      {clicked && (
        <CanvasMenu
          clicked={clicked}
          builder={builder}
          onAdd={(kind) => addAt(kind, clicked.at)}
          onClose={() => setClicked(undefined)}
        />
      )}
    </section>
  );
}
