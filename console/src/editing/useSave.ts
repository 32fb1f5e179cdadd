import { useMutation } from "@tanstack/react-query";
import { useLayoutEffect, useRef } from "react";
import { useLocation } from "wouter";
import { ApiError } from "../api/client";
import { applyResources, findResource, refreshResources } from "../api/resources";
import { editorOf, type Manifest, withMetadata } from "../manifest/types";
import type { WorkingCopy } from "./useWorkingCopy";

/** Somebody else has stored another version since the edits began. */
export class Conflict extends Error {
  constructor(readonly theirs: Manifest) {
    super("Somebody else has changed it.");
  }
}

export interface SaveRequest<M> {
  /** A last change, such as from a draft to a pipeline that runs. */
  finish?: (manifest: M) => M;
  /** The version to replace, if it is not the one that the edits began from. */
  over?: string;
  /** The page to go to afterwards. */
  pageAfter?: (name: string) => string;
}

export function useSave<M extends Manifest>(copy: WorkingCopy<M>) {
  const [, navigate] = useLocation();
  const latest = useRef(copy);
  useLayoutEffect(() => void (latest.current = copy));
  return useMutation({
    async mutationFn({ finish = (manifest) => manifest, over, pageAfter }: SaveRequest<M>) {
      const { manifest, textError, stored } = copy;
      const {
        kind,
        metadata: { name },
      } = manifest;
      if (textError) throw new Error(`The YAML must be mended first. ${textError}`);
      // Under another name it is a new resource.
      const isRenamed = name !== copy.name;
      const resourceVersion = isRenamed || !stored ? undefined : (over ?? copy.version);
      try {
        const all = await applyResources([withMetadata(finish(manifest), { resourceVersion } as M["metadata"])]);
        latest.current.markSaved(manifest, findResource(all, kind, name)?.metadata.resourceVersion);
      } catch (error) {
        if (isRenamed || !(error instanceof ApiError && error.status === 409)) throw error;
        const theirs = findResource(await refreshResources(), kind, name);
        throw theirs && theirs.metadata.resourceVersion !== resourceVersion ? new Conflict(theirs) : error;
      }
      if (pageAfter || isRenamed) navigate(pageAfter?.(name) ?? editorOf(kind, name));
    },
  });
}

export type Save<M extends Manifest> = ReturnType<typeof useSave<M>>;
