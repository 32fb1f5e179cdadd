import { useComputedColorScheme } from "@mantine/core";
import { useElementSize } from "@mantine/hooks";
import { useEffect, useRef } from "react";
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import { rough } from "./format";

const PALETTE = ["--accent", "--wait", "--violet", "--pink", "--good", "--blue", "--bad", "--mantine-color-dimmed"];
export const MAX_SERIES = PALETTE.length;
const LEGEND_HEIGHT = 56;

// A row for each size of step: the label, and what is added when the year, month, day, hour, minute or second changes.
const DATE = "\n{YYYY}-{MM}-{DD}";
const TICKS = [
  [86400 * 28, "{YYYY}-{MM}", null, null, null, null, null, null, 1],
  [86400, "{MM}-{DD}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", DATE, null, DATE, null, null, null, 1],
  [1, "{HH}:{mm}:{ss}", DATE, null, DATE, null, null, null, 1],
  [0.001, "{ss}.{fff}", `${DATE} {HH}:{mm}`, null, null, null, "\n{HH}:{mm}", null, 1],
];

/** The next of 1, 2, 5, 10, 20… */
function roundUp(value: number) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([1, 2, 5].find((step) => step * power >= value) ?? 10);
}

interface Props {
  label: string;
  /** Times in seconds, and then a list of values for each name. */
  data: uPlot.AlignedData;
  names: string[];
  /** A small chart of one live figure, from zero, in the colour of this variable. */
  sparkColour?: string;
}

function optionsOf(names: string[], sparkColour?: string): Omit<uPlot.Options, "width" | "height"> {
  const colour = (name?: string) => getComputedStyle(document.documentElement).getPropertyValue(name ?? "");
  const grid = { stroke: colour("--line"), width: 1 };
  const axis = {
    stroke: colour("--mantine-color-dimmed"),
    font: "11px 'Inter Variable', sans-serif",
    grid,
    ticks: { show: false },
  };
  const series = names.map((label, index) => ({
    label,
    stroke: colour(sparkColour ?? PALETTE[index]),
    width: 1.5,
    spanGaps: true,
  }));
  const tzDate = (seconds: number) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC");
  if (!sparkColour) {
    const time = { label: "UTC", value: "{YYYY}-{MM}-{DD} {HH}:{mm}:{ss}.{fff}" };
    return {
      tzDate,
      series: [time, ...series],
      axes: [
        { ...axis, space: 90, values: TICKS },
        { ...axis, size: 72 },
      ],
    };
  }
  return {
    series: [{}, ...series.map((line) => ({ ...line, fill: `${line.stroke}22`, points: { show: false } }))],
    axes: [
      { show: false },
      {
        ...axis,
        side: 1,
        size: 40,
        splits: (_, __, ___, highest) => [0, highest],
        values: (_, ticks) => ticks.map(rough),
      },
    ],
    scales: {
      x: { range: (_, first, last) => [Math.min(first, last - 60), last] },
      y: { range: (_, __, highest) => [0, roundUp(highest)] },
    },
    padding: [8, 0, 8, 0],
    legend: { show: false },
    cursor: { show: false },
  };
}

/** It fills its pane. Dragging zooms in, and a double click zooms out. */
export function TimeChart({ label, data, names, sparkColour }: Props) {
  const { ref, width, height } = useElementSize();
  const plot = useRef<uPlot>(null);
  const holder = useRef<HTMLDivElement>(null);
  const scheme = useComputedColorScheme();
  const key = JSON.stringify(names);
  useEffect(() => {
    if (!width || !holder.current) return;
    const size = { width, height: height - (sparkColour ? 0 : LEGEND_HEIGHT) };
    const made = (plot.current = new uPlot(
      { ...optionsOf(JSON.parse(key), sparkColour), ...size },
      undefined,
      holder.current,
    ));
    return () => made.destroy();
  }, [key, sparkColour, scheme, width, height]);
  useEffect(() => plot.current?.setData(data));
  return (
    <div ref={ref} role="figure" aria-label={label} className="fill" style={{ position: "relative" }}>
      <div ref={holder} style={{ position: "absolute" }} />
    </div>
  );
}
