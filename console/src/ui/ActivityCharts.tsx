import { Group, Paper, SimpleGrid, Text } from "@mantine/core";
import { type LiveUnit, sum } from "../api/activity";
import { rough } from "./format";
import { TimeChart } from "./TimeChart";

const FIGURES = [
  { key: "read", label: "Read", unit: "rows/s", colour: "--accent" },
  { key: "written", label: "Written", unit: "rows/s", colour: "--violet" },
  { key: "rejected", label: "Rejected", unit: "rows/s", colour: "--bad" },
  { key: "lag", label: "Lag", unit: "messages", colour: "--wait" },
] as const;

/** What some units have done together, for up to five minutes, since the console began to watch them. */
export function ActivityCharts({ units }: { units: LiveUnit[] }) {
  // The first look has none before it to give a rate.
  const looks = [
    ...Map.groupBy(
      units.flatMap((unit) => unit.samples.slice(1)),
      (sample) => sample.at,
    ),
  ].sort(([a], [b]) => a - b);
  return (
    <SimpleGrid cols={4}>
      {FIGURES.map(({ key, label, unit, colour }) => {
        const values = looks.map(([, samples]) => sum(samples, (sample) => sample[key]));
        return (
          <Paper key={key} withBorder px="md" pt="sm" pb={4} h={136} className="column">
            <Text size="xs" c="dimmed" fw={500}>
              {label}
            </Text>
            <Group gap={6} align="baseline">
              <Text fz={22} fw={600}>
                {rough(values.at(-1) ?? 0)}
              </Text>
              <Text size="xs" c="dimmed">
                {unit}
              </Text>
            </Group>
            <TimeChart
              label={`${label}, ${unit}`}
              names={[label]}
              data={[looks.map(([at]) => at), values]}
              sparkColour={colour}
            />
          </Paper>
        );
      })}
    </SimpleGrid>
  );
}
