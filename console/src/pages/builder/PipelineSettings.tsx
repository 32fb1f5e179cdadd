import { Stack } from "@mantine/core";
import { useMemo } from "react";
import { PackageField } from "../../editing/Naming";
import type { WorkingCopy } from "../../editing/useWorkingCopy";
import { SchemaForm } from "../../forms/SchemaForm";
import { faultsUnder } from "../../manifest/faults";
import { useCatalogue } from "../../manifest/schema";
import { packageOf, type Pipeline, withPackage } from "../../manifest/types";
import type { Builder } from "./useBuilder";

export function PipelineSettings({
  copy,
  builder: { pipeline, faults, canEdit },
}: {
  copy: WorkingCopy<Pipeline>;
  builder: Builder;
}) {
  const { pipelineSpec } = useCatalogue();

  // Global code is what people come here for, so it goes first.
  const schema = useMemo(
    () => ({ ...pipelineSpec, properties: { globalCode: {}, ...pipelineSpec.properties } }),
    [pipelineSpec],
  );
  return (
    <Stack>
      <PackageField
        value={packageOf(pipeline)}
        onChange={canEdit ? (name) => copy.edit(withPackage(pipeline, name), "package") : undefined}
      />
      <div>
        <SchemaForm
          schema={schema}
          value={pipeline.spec}
          faults={faultsUnder(faults, "spec").filter(({ path }) => path[0] !== "nodes")}
          onChange={canEdit ? (spec) => copy.edit({ ...pipeline, spec } as Pipeline, "settings") : undefined}
        />
      </div>
    </Stack>
  );
}
