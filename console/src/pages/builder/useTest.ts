import { useMutation } from "@tanstack/react-query";
import { useMemo } from "react";
import { toJson } from "../../api/json";
import { testPipeline } from "../../api/trials";
import { useFiles } from "../../editing/files";
import { namesIn } from "../../manifest/graph";
import type { Pipeline } from "../../manifest/types";

export type Test = ReturnType<typeof useTest>;

export function useTest(name: string, pipeline: Pipeline) {
  const { data, error, variables, isPending, isIdle, mutate, reset } = useMutation({
    mutationFn(tested: Pipeline) {
      const samples = Object.entries(useFiles.getState().samples[name] ?? {});
      return testPipeline(
        tested,
        [],
        Object.fromEntries(samples.filter(([reader]) => namesIn(tested).includes(reader))),
      );
    },
  });
  return {
    nodes: useMemo(() => new Map(data?.map((node) => [node.name, node])), [data]),
    error,
    isPending,
    isOpen: !isIdle,
    isStale: !!data && toJson(variables?.spec.nodes) !== toJson(pipeline.spec.nodes),
    run: () => mutate(pipeline),
    close: reset,
  };
}
