// What units are doing now. The server gives counts, and rates come from the difference between two looks.

import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { cache, POLL_MS } from "./cache";
import type { ApiError } from "./client";
import { listTerms, listUnits, type Term, type Unit } from "./units";

const KEPT_SECONDS = 300;

/** Counts may move only at checkpoints, so a rate is over longer than one look. */
const RATE_SECONDS = 10;

interface Counts {
  read: number;
  written: number;
  rejected: number;
}

/** `at` is in seconds. Its own counts are rows a second, and `totals` those since the first look. */
interface Sample extends Counts {
  at: number;
  lag: number;
  totals: Counts;
}

export interface LiveUnit extends Unit {
  pipeline: string;
  /** The newest few. */
  terms: Term[];
  samples: Sample[];
}

const TERM_COUNTS = { read: "rowsRead", written: "rowsWritten", rejected: "rowsRejected" } as const;
const each = (of: (count: keyof Counts) => number): Counts => ({
  read: of("read"),
  written: of("written"),
  rejected: of("rejected"),
});

/** A roll starts the counts again, so each term is compared with itself. */
function growth(before: Term[], now: Term[], count: keyof Counts) {
  const field = TERM_COUNTS[count];
  const newest = before[0]?.id ?? Infinity;
  return sum(now, (term) => {
    const earlier = term.id > newest ? 0 : (before.find(({ id }) => id === term.id) ?? term)[field];
    return Math.max(0, term[field] - earlier);
  });
}

async function lookAt(pipeline: string, unit: Unit, at: number): Promise<LiveUnit> {
  const terms = await listTerms(pipeline, unit.id, { limit: 5 }).then((page) => page.terms, noneYet);
  // The samples are kept by unit, so that they carry on from one page to the next.
  const key = ["unit", pipeline, unit.id];
  const before = cache.getQueryData<LiveUnit>(key);
  const samples = before?.samples.filter((sample) => sample.at > at - KEPT_SECONDS) ?? [];
  const totals = each((count) => (samples.at(-1)?.totals[count] ?? 0) + growth(before?.terms ?? [], terms, count));
  const since = samples.find((sample) => sample.at >= at - RATE_SECONDS) ?? samples.at(-1);
  const rates = each((count) => (since && at > since.at ? (totals[count] - since.totals[count]) / (at - since.at) : 0));
  const live = { ...unit, pipeline, terms, samples: [...samples, { ...rates, at, totals, lag: unit.lag ?? 0 }] };
  cache.setQueryData(key, live);
  return live;
}

/** A pipeline or a unit that is starting has nothing to list. With no server or no token, the last look stands. */
function noneYet(error: ApiError) {
  if ([0, 401].includes(error.status)) throw error;
  return [];
}

export function useActivity(pipelines: string[]) {
  const { data } = useQuery({
    queryKey: ["activity", pipelines],
    async queryFn() {
      const at = Date.now() / 1000;
      const unitsOf = async (pipeline: string) => {
        const units = await listUnits(pipeline).catch(noneYet);
        return Promise.all(units.map((unit) => lookAt(pipeline, unit, at)));
      };
      return (await Promise.all(pipelines.map(unitsOf))).flat();
    },
    refetchInterval: POLL_MS,
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  return data;
}

export const refreshActivity = () =>
  Promise.all(["activity", "terms"].map((key) => cache.invalidateQueries({ queryKey: [key] })));

export const sum = <T>(items: T[], of: (item: T) => number) => items.reduce((total, item) => total + of(item), 0);

/** The figures of some units together, as of the last look. */
export function totalsOf(units: LiveUnit[]) {
  return {
    read: sum(units, (unit) => unit.samples.at(-1)?.read ?? 0),
    written: sum(units, (unit) => unit.samples.at(-1)?.written ?? 0),
    lag: units.some((unit) => unit.lag != null) ? sum(units, (unit) => unit.lag ?? 0) : undefined,
    rejectedInTerm: sum(units, (unit) => (unit.terms.find(hasInput) ?? unit.terms[0])?.rowsRejected ?? 0),
  };
}

const hasInput = (term: Term) => term.rowsRead > 0;
