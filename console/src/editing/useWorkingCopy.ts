import { useMemo, useRef, useState } from "react";
import { toJson } from "../api/json";
import { findResource, useResources } from "../api/resources";
import { asWritten, type Kind, type Manifest } from "../manifest/types";
import { keep, keptUnder, readKept } from "./kept";

const UNDO_STEPS = 200;
const TYPING_PAUSE_MS = 1000;

interface Content<M> {
  manifest: M;
  /** What was typed in the YAML view, if that was the last edit. If it does not parse, `manifest` is the last that did. */
  text?: string;
  textError?: string;
}

/** `version` is that of the stored resource that the edits began from. A new resource has none. */
type Copy<M> = Content<M> & { version?: string };

const keyOf = (kind: Kind, name: string) => `edits/${kind}/${name}`;
export const editedNames = (kind: Kind) => keptUnder(keyOf(kind, ""));
export const startCopy = (manifest: Manifest) => keep(keyOf(manifest.kind, manifest.metadata.name), { manifest });
export const forgetCopy = (kind: Kind, name: string) => keep(keyOf(kind, name), undefined);

export type WorkingCopy<M extends Manifest> = NonNullable<ReturnType<typeof useWorkingCopy<M>>>;

/** A resource as it is being edited. Until the first edit, and after each save, it follows the stored one. */
export function useWorkingCopy<M extends Manifest>(kind: M["kind"], name: string) {
  const stored = findResource<M>(useResources(), kind, name);
  const storedVersion = stored?.metadata.resourceVersion;
  const pristine = useMemo(() => stored && asWritten(stored), [stored]);
  const [copy, setCopy] = useState(() => readKept<Copy<M>>(keyOf(kind, name)));
  const [history, setHistory] = useState({ past: [] as Content<M>[], future: [] as Content<M>[] });
  const lastEdit = useRef({ field: "", at: 0 });

  const current: Copy<M> | undefined = copy ?? (pristine && { manifest: pristine, version: storedVersion });
  if (!current) return undefined;
  const { version, ...content } = current;
  const { past, future } = history;

  function put(next: Copy<M> | undefined) {
    const isPristine = next?.text === undefined && toJson(next?.manifest) === toJson(pristine);
    setCopy(isPristine ? undefined : next);
    keep(keyOf(kind, name), isPristine ? undefined : next);
  }

  /** Keystrokes in one `field` are undone together. */
  function change(next: Content<M>, field = "") {
    const isTyping = field && lastEdit.current.field === field && Date.now() - lastEdit.current.at < TYPING_PAUSE_MS;
    lastEdit.current = { field, at: Date.now() };
    setHistory({ past: isTyping ? past : [...past, content].slice(-UNDO_STEPS), future: [] });
    put({ ...next, version });
  }

  function travel(to: Content<M> | undefined, next: typeof history) {
    if (!to) return;
    lastEdit.current.field = "";
    setHistory(next);
    put({ ...to, version });
  }

  return {
    ...current,
    name,
    stored,
    isEdited: !!copy,
    canUndo: past.length > 0,
    canRedo: future.length > 0,
    change,
    edit: (manifest: M, field?: string) => change({ manifest }, field),
    undo: () => travel(past.at(-1), { past: past.slice(0, -1), future: [content, ...future] }),
    redo: () => travel(future[0], { past: [...past, content], future: future.slice(1) }),
    /** Goes back to what is stored. It can be undone. */
    discard() {
      setHistory({ past: [...past, content], future: [] });
      put(undefined);
    },
    /** Edits that were made while the save was under way are kept, on top of the new version. */
    markSaved(sent: M, savedVersion?: string) {
      put(content.manifest === sent ? undefined : { ...content, version: savedVersion });
    },
  };
}
