import {
  Binary,
  Box,
  BrainCircuit,
  CalendarRange,
  LogIn,
  LogOut,
  type LucideIcon,
  PackageOpen,
  Shuffle,
  Sigma,
  SquareFunction,
  Type,
} from "lucide-react";
import type { NodeKind } from "../manifest/schema";

/** In the order in which a pipeline uses them. */
const LOOKS: Record<string, [LucideIcon, string]> = {
  Readers: [LogIn, "var(--good)"],
  Decoders: [PackageOpen, "var(--wait)"],
  Functions: [SquareFunction, "var(--violet)"],
  Windows: [CalendarRange, "var(--pink)"],
  Transforms: [Shuffle, "var(--accent)"],
  Strings: [Type, "var(--accent)"],
  Statistics: [Sigma, "var(--pink)"],
  "Machine learning": [BrainCircuit, "var(--violet)"],
  Encoders: [Binary, "var(--wait)"],
  Writers: [LogOut, "var(--blue)"],
};

export function lookOf(group = "") {
  const [Icon, colour] = LOOKS[group] ?? [Box, "var(--mantine-color-dimmed)"];
  return { Icon, colour };
}

export function inGroups(kinds: Iterable<NodeKind>) {
  const order = Object.keys(LOOKS);
  return [...Map.groupBy(kinds, (kind) => kind.group)].sort(([a], [b]) => order.indexOf(a) - order.indexOf(b));
}
