import { queryOptions, useQuery } from "@tanstack/react-query";
import type { Database, Kind, Manifest, Pipeline } from "../manifest/types";
import { cache, POLL_MS } from "./cache";
import { answer, api } from "./client";
import { parseJson } from "./json";

const resources = queryOptions({
  queryKey: ["resources"],
  queryFn: async () => parseJson<Manifest[]>(await answer(api.GET("/api/v1/resources", { parseAs: "text" }))),
  staleTime: POLL_MS,
});

const permissions = queryOptions({
  queryKey: ["permissions"],
  queryFn: () => answer(api.GET("/api/v1/permissions")),
  staleTime: 60_000,
});

/** The shell keeps these fresh, and shows no page until both have come. */
export function usePolledBasics() {
  return [
    useQuery({ ...resources, refetchInterval: POLL_MS }),
    useQuery({ ...permissions, refetchInterval: ({ state }) => (state.error ? POLL_MS : 60_000) }),
  ];
}

const NONE: Manifest[] = [];
export const useResources = () => useQuery(resources).data ?? NONE;
export const usePipelines = () => useResources().filter((found): found is Pipeline => found.kind === "Pipeline");
export const useDatabases = () => useResources().filter((found): found is Database => found.kind === "Database");

type Permission = "edit" | "delete" | "roll" | "query" | "upload" | "logs";
export const usePermissions = (): Partial<Record<Permission, boolean>> => useQuery(permissions).data ?? {};

export const findResource = <M extends Manifest>(all: Manifest[], kind: M["kind"], name: string) =>
  all.find((found): found is M => found.kind === kind && found.metadata.name === name);

export async function refreshResources() {
  await cache.invalidateQueries({ queryKey: resources.queryKey });
  return cache.getQueryData(resources.queryKey) ?? NONE;
}

/** Replaces those that have a `resourceVersion` and creates the others. It never overwrites what it has not seen. */
export async function applyResources(manifests: Manifest[]) {
  await api.PUT("/api/v1/resources", { params: { query: { create: true } }, body: manifests });
  return refreshResources();
}

export async function deleteResource(kind: Kind, name: string, rmData: boolean) {
  const path = { kind: kind.toLowerCase(), name };
  await api.DELETE("/api/v1/resources/{kind}/{name}", { params: { path, query: { rmData } } });
}

export async function deletePackage(name: string, rmData: boolean) {
  await api.DELETE("/api/v1/packages/{package}", { params: { path: { package: name }, query: { rmData } } });
}
