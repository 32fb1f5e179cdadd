import { Box, Group, MultiSelect, NativeSelect, Text } from "@mantine/core";
import { ChartLine } from "lucide-react";
import { useMemo, useState } from "react";
import uPlot from "uplot";
import type { Rows } from "../../api/trials";
import { Empty } from "../../ui/Empty";
import { isNumeric } from "../../ui/Grid";
import { MAX_SERIES, TimeChart } from "../../ui/TimeChart";

/** A browser would take a time that names no zone as its own. */
const secondsOf = (time: string) => Date.parse(/T[\d:.]+$/.test(time) ? `${time}Z` : time) / 1000;

/** A line for each value column and each value of `split`. */
function linesOf({ columns, rows }: Rows, time: string, values: string[], split: string) {
  const indexOf = (name: string) => columns.findIndex((column) => column.name === name);
  const [timeAt, splitAt] = [indexOf(time), indexOf(split)];
  const timed = rows.map((row) => ({ row, at: secondsOf(row[timeAt] ?? "") })).filter(({ at }) => !Number.isNaN(at));
  const groups = Map.groupBy(
    timed.sort((a, b) => a.at - b.at),
    ({ row }) => row[splitAt],
  );
  const all = [...groups].flatMap(([group, points]) =>
    values.map((value) => ({ name: split ? `${value}, ${group}` : value, points, valueAt: indexOf(value) })),
  );
  const shown = all.sort((a, b) => a.name.localeCompare(b.name)).slice(0, MAX_SERIES);
  const tables = shown.map(({ points, valueAt }): uPlot.AlignedData => [
    points.map(({ at }) => at),
    points.map(({ row }) => (row[valueAt] === null ? null : Number(row[valueAt]))),
  ]);
  return {
    names: shown.map(({ name }) => name),
    data: tables.length ? uPlot.join(tables) : undefined,
    hidden: all.length - shown.length,
  };
}

export function ResultChart({ columns, rows }: Rows) {
  const namesOf = (fits: (type: string) => boolean) =>
    columns.filter(({ type }) => fits(type ?? "")).map(({ name }) => name);
  const times = namesOf((type) => /^(timestamp|datetime|date|month)$/.test(type));
  const numbers = namesOf(isNumeric);
  const texts = namesOf((type) => /^(symbol|string|char|boolean)$/.test(type));
  const isFew = (name: string) => {
    const index = columns.findIndex((column) => column.name === name);
    return new Set(rows.map((row) => row[index])).size <= MAX_SERIES;
  };
  const [time, setTime] = useState(times[0] ?? "");
  const [values, setValues] = useState(numbers.slice(0, 1));
  const [split, setSplit] = useState(() => texts.find(isFew) ?? "");
  const { names, data, hidden } = useMemo(
    () => linesOf({ columns, rows }, time, values, split),
    [columns, rows, time, values, split],
  );

  if (!times.length || !numbers.length)
    return <Empty icon={ChartLine} title="A chart needs a column of times and one of numbers" />;
  return (
    <Box className="column fill" p="md" pb={0}>
      <Group gap="sm" mb="sm" align="end">
        <NativeSelect
          size="xs"
          label="Time"
          data={times}
          value={time}
          onChange={({ target }) => setTime(target.value)}
        />
        <MultiSelect size="xs" miw={200} label="Values" data={numbers} value={values} onChange={setValues} />
        <NativeSelect
          size="xs"
          label="A line for each"
          data={[{ value: "", label: "None" }, ...texts]}
          value={split}
          onChange={({ target }) => setSplit(target.value)}
        />
        {hidden > 0 && (
          <Text size="xs" c="var(--wait)" mb={6}>
            {hidden} more lines are not drawn.
          </Text>
        )}
      </Group>
      {data && <TimeChart label={`${values.join(", ")} over ${time}`} names={names} data={data} />}
    </Box>
  );
}
