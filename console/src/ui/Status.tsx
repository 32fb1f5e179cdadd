import { Group, Text } from "@mantine/core";
import { CircleAlert, CircleCheck, CircleDashed, CircleDot, CirclePlay, CircleX, type LucideIcon } from "lucide-react";
import type { LiveUnit } from "../api/activity";
import type { Manifest } from "../manifest/types";

const LOOKS = {
  Failed: [CircleAlert, "var(--bad)"],
  Starting: [CircleDot, "var(--wait)"],
  Running: [CirclePlay, "var(--good)"],
  Finished: [CircleCheck, "var(--blue)"],
  Ready: [CircleCheck, "var(--good)"],
  Deployed: [CircleCheck, "var(--accent)"],
  "Not ready": [CircleDot, "var(--wait)"],
  Discarded: [CircleX, "dimmed"],
  Draft: [CircleDashed, "dimmed"],
  Unsaved: [CircleDashed, "dimmed"],
} satisfies Record<string, [LucideIcon, string]>;

export type State = keyof typeof LOOKS;

export function Status({ state, label = state }: { state: State; label?: string }) {
  const [Icon, colour] = LOOKS[state];
  return (
    <Group component="span" gap={5} c={colour} wrap="nowrap">
      <Icon role="img" aria-label={state} aria-hidden={label === state} />
      <Text span size="sm" fw={500}>
        {label}
      </Text>
    </Group>
  );
}

/** A pipeline is in the worst phase of its units. On a cluster, its conditions can say more. */
export function stateOf(resource: Manifest, units: LiveUnit[] = []): { state: State; message?: string } {
  if (resource.spec.suspend) return { state: "Draft" };
  const unready = resource.status?.conditions?.find(({ type, status }) => type === "Ready" && status !== "True");
  if (resource.kind === "Database") return { state: unready ? "Not ready" : "Ready", message: unready?.message };
  const worst = ["Failed", "Starting", "Running", "Finished"].flatMap((phase) =>
    units.filter((unit) => unit.phase === phase),
  )[0];
  const isTroubled = worst?.phase === "Failed" || worst?.phase === "Starting";
  return { state: worst?.phase ?? "Starting", message: (isTroubled && worst.message) || unready?.message };
}
