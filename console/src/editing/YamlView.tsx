import { linter } from "@codemirror/lint";
import { useMemo } from "react";
import type { Fault } from "../manifest/faults";
import { asWritten, type Manifest } from "../manifest/types";
import { parseManifest, placesOf, toYaml } from "../manifest/yaml";
import { CodeEditor } from "../ui/CodeEditor";
import { Problem } from "../ui/Problem";
import type { WorkingCopy } from "./useWorkingCopy";

interface Props<M extends Manifest> {
  copy: WorkingCopy<M>;
  faults: Fault[];
  canEdit: boolean;
}

export function YamlView<M extends Manifest>({ copy, faults, canEdit }: Props<M>) {
  const { manifest, text, textError } = copy;
  const shown = useMemo(() => text ?? toYaml(manifest), [text, manifest]);
  const underlines = useMemo(
    () =>
      linter(({ state }) => {
        const places = placesOf(
          state.doc.toString(),
          faults.map((fault) => fault.path),
        );
        return faults.map(({ message }, index) => ({ from: 0, to: 0, ...places[index], message, severity: "error" }));
      }),
    [faults],
  );
  function type(text: string) {
    try {
      copy.change({ manifest: asWritten(parseManifest<M>(text, manifest.kind)), text }, "yaml");
    } catch (error) {
      copy.change({ manifest, text, textError: (error as Error).message.split(":\n")[0] }, "yaml");
    }
  }
  return (
    <div className="column fill">
      <CodeEditor
        fills
        label="Manifest"
        language="yaml"
        value={shown}
        extension={underlines}
        onChange={canEdit ? type : undefined}
      />
      <Problem m="xs">{textError ?? faults[0]?.message}</Problem>
    </div>
  );
}
