import { useMutation } from "@tanstack/react-query";
import { deepEqual } from "fast-equals";
import { useLayoutEffect, useRef } from "react";
import { useLocation } from "wouter";
import { ApiError } from "../api/client";
import { parseJson, toJson } from "../api/json";
import { applyResources, findResource, refreshResources } from "../api/resources";
import { editorOf, type Manifest, withMetadata } from "../manifest/types";
import type { WorkingCopy } from "./useWorkingCopy";

/** Somebody else has stored another version since the edits began. */
export class Conflict extends Error {
  constructor(readonly theirs: Manifest) {
    super("Somebody else has changed it.");
  }
}

const contentOf = ({ metadata, spec }: Manifest) => parseJson(toJson([metadata.labels, spec]));

async function store(sent: Manifest, isRenamed: boolean) {
  const find = (all: Manifest[]) => findResource(all, sent.kind, sent.metadata.name);
  try {
    return find(await applyResources([sent]));
  } catch (error) {
    if (isRenamed || !(error instanceof ApiError && [409, 422].includes(error.status))) throw error;
    const theirs = find(await refreshResources());
    if (!theirs || theirs.metadata.resourceVersion === sent.metadata.resourceVersion) throw error;
    // An edit that must wait for a reset is refused, but is stored all the same. Its pipeline's page says why.
    if (deepEqual(contentOf(theirs), contentOf(sent))) return theirs;
    throw error.status === 409 ? new Conflict(theirs) : error;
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
      const saved = await store(withMetadata(finish(manifest), { resourceVersion } as M["metadata"]), isRenamed);
      latest.current.markSaved(manifest, saved?.metadata.resourceVersion);
      if (pageAfter || isRenamed) navigate(pageAfter?.(name) ?? editorOf(kind, name));
    },
  });
}

export type Save<M extends Manifest> = ReturnType<typeof useSave<M>>;
