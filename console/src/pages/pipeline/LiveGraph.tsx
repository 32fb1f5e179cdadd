import { Paper } from "@mantine/core";
import { useMemo } from "react";
import { type LiveUnit, totalsOf } from "../../api/activity";
import { Graph } from "../../graph/Graph";
import type { Remark } from "../../graph/NodeCard";
import { isWriter, type Kinds, nodesOfUnit } from "../../manifest/graph";
import { placesOf } from "../../manifest/layout";
import { useCatalogue } from "../../manifest/schema";
import type { Pipeline } from "../../manifest/types";
import { exact, rough } from "../../ui/format";

/** Counts are by unit, so they go on its first reader and its writers. */
function remarksOn(kinds: Kinds, pipeline: Pipeline, unit: LiveUnit): [string, Remark][] {
  const { read, written, lag, rejectedInTerm } = totalsOf([unit]);
  const figures = [
    `${rough(read)} rows/s`,
    lag !== undefined && `lag ${rough(lag)}`,
    rejectedInTerm > 0 && `${exact(rejectedInTerm)} rejected`,
  ];
  const writers = nodesOfUnit(kinds, pipeline, unit.id).filter((node) => isWriter(kinds, node));
  const writing = {
    figures: `${rough(written)} rows/s${writers.length > 1 ? ` among ${writers.length} writers` : ""}`,
  };
  const reading = {
    figures: figures.filter(Boolean).join(" · "),
    problem: unit.phase === "Failed" ? "Its unit has failed" : undefined,
  };
  return [[unit.id, reading], ...writers.map(({ name }): [string, Remark] => [name, writing])];
}

export function LiveGraph({ pipeline, units }: { pipeline: Pipeline; units: LiveUnit[] }) {
  const { kinds } = useCatalogue();
  const places = useMemo(() => placesOf(kinds, pipeline), [kinds, pipeline]);
  const remarks = useMemo(
    () => new Map(units.flatMap((unit) => remarksOn(kinds, pipeline, unit))),
    [kinds, pipeline, units],
  );
  const tops = [...places.values()].map(({ y }) => y);
  const height = Math.min(Math.max(...tops, -Infinity) - Math.min(...tops) + 150, 380);
  return (
    <Paper component="section" aria-label="Graph" withBorder h={Math.max(height, 150)} style={{ overflow: "hidden" }}>
      <Graph
        {...{ pipeline, places, remarks }}
        fitView
        nodesDraggable={false}
        nodesConnectable={false}
        nodesFocusable={false}
        edgesFocusable={false}
        elementsSelectable={false}
        zoomOnScroll={false}
        preventScrolling={false}
      />
    </Paper>
  );
}
