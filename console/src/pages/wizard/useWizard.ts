import { useDebouncedCallback } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { useEffect, useEffectEvent } from "react";
import { useLocation } from "wouter";
import { applyResources, useDatabases } from "../../api/resources";
import { type Hints, importSource } from "../../api/trials";
import { setSample, setWaiting, useFiles } from "../../editing/files";
import { keep, useKept } from "../../editing/kept";
import { useTakenNames } from "../../editing/Naming";
import { editorOf, pageOf, withDraft } from "../../manifest/types";
import { type Choices, FILE, NO_CHOICES, planOf, STEPS, withInference } from "./choices";

export type Wizard = ReturnType<typeof useWizard>;

/** The files that the wizard has read, so that coming back to it does not start afresh. */
const seen = new WeakSet<File>();

export function useWizard() {
  const [, navigate] = useLocation();
  const [choices, setChoices] = useKept("wizard", NO_CHOICES);
  const change = (part: Partial<Choices>) => setChoices((before) => ({ ...before, ...part }));
  const dropped = useFiles((files) => files.dropped);
  const file = choices.source === FILE ? dropped : undefined;
  const takenNames = useTakenNames("Pipeline");
  const plan = planOf(choices, useDatabases());

  const inference = useMutation({
    mutationFn({ source = "", readers, hints }: Choices) {
      if (source !== FILE) return importSource({ [source]: readers[source] ?? {} }, hints);
      if (!dropped) throw new Error("Choose the file again: a browser does not keep one over a reload.");
      return importSource(dropped, hints);
    },
  });
  /** Only the latest request's answer is taken. */
  const infer = (from: Choices, step?: number) =>
    inference.mutate(from, {
      // A message that names one of `weir import`'s flags asks for something on that step.
      onError: ({ message }) =>
        /--(dates|reject|encoding|decimal|delimiter|header)/.test(message) &&
        change({ step: STEPS.indexOf("Decoder") }),
      onSuccess: (found) => setChoices((now) => ({ ...withInference(now, found, takenNames), step: step ?? now.step })),
    });
  const inferSoon = useDebouncedCallback(infer, 500);

  const readDropped = useEffectEvent((file: File) => {
    seen.add(file);
    // The same file, chosen again after a reload, carries on where it was.
    if (choices.source === FILE && choices.fileName === file.name && choices.inferred) return;
    const fresh = { ...NO_CHOICES, readers: choices.readers, source: FILE, fileName: file.name };
    setChoices(fresh);
    infer(fresh, STEPS.indexOf("Schema"));
  });
  useEffect(() => void (dropped && !seen.has(dropped) && readDropped(dropped)), [dropped]);

  const creation = useMutation({
    async mutationFn(isDraft: boolean) {
      if (!plan) return;
      const { pipeline, database } = plan;
      await applyResources([...(database ? [database] : []), withDraft(pipeline, isDraft)]);
      if (file) setSample(choices.name, pipeline.spec.nodes[0]?.name ?? "", file);
      setWaiting(choices.name, file);
      navigate((isDraft ? editorOf : pageOf)("Pipeline", choices.name));
      keep("wizard", undefined);
      useFiles.setState({ dropped: undefined });
    },
  });

  return {
    choices,
    change,
    file,
    plan,
    inference,
    creation,
    takenNames,
    infer,
    /** Another source needs another inference. */
    changeSource(part: Partial<Choices>) {
      inference.reset();
      change({ ...part, inferred: undefined, table: undefined });
    },
    changeHints(part: Hints) {
      const hints = { ...choices.hints, ...part };
      change({ hints });
      inferSoon({ ...choices, hints });
    },
    startOver() {
      inference.reset();
      useFiles.setState({ dropped: undefined });
      setChoices(NO_CHOICES);
    },
  };
}
