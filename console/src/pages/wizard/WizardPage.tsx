import { Box, Button, Flex, Group, Stepper, Title } from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import { Rocket } from "lucide-react";
import { newNameFault, packageFault } from "../../editing/Naming";
import { Problem } from "../../ui/Problem";
import { decoderOf, STEPS } from "./choices";
import { Preview } from "./Preview";
import { ReaderStep } from "./ReaderStep";
import { DecoderStep, NameStep, SchemaStep, WriterStep } from "./steps";
import { useWizard, type Wizard } from "./useWizard";

const FORMS = [ReaderStep, DecoderStep, SchemaStep, WriterStep, NameStep];

export default function WizardPage() {
  useDocumentTitle("Import · Weir");
  const wizard = useWizard();
  const { step, inferred } = wizard.choices;
  const Form = FORMS[step] ?? ReaderStep;
  return (
    <div className="workspace column">
      <Group className="bar" gap="xl" wrap="nowrap">
        <Title fz="lg">Import data</Title>
        <Stepper
          size="xs"
          iconSize={26}
          w={680}
          active={step}
          allowNextStepsSelect={!!inferred}
          onStepClick={(step) => wizard.change({ step })}
        >
          {STEPS.map((label) => (
            <Stepper.Step key={label} label={label} />
          ))}
        </Stepper>
        <Button variant="subtle" color="gray" ml="auto" onClick={wizard.startOver}>
          Start over
        </Button>
      </Group>
      <Flex className="fill">
        <Box component="section" aria-label={STEPS[step]} className="column side" w={540}>
          <Box key={step} className="fill scroll" p="lg">
            <Form wizard={wizard} />
          </Box>
          <Problem m="sm">{wizard.creation.error?.message}</Problem>
          <Footer wizard={wizard} />
        </Box>
        <Preview wizard={wizard} />
      </Flex>
    </div>
  );
}

function Footer({ wizard }: { wizard: Wizard }) {
  const { choices, change, inference, creation } = wizard;
  const { step, inferred, source, name, packageName } = choices;
  // A reader of rows has no decoder, so that step is passed over.
  const skip = (to: number, by: number) => (to === 1 && inferred && !decoderOf(inferred.pipeline) ? to + by : to);
  const isNamed = creation.isPending || (!newNameFault(name, wizard.takenNames) && !packageFault(packageName));
  return (
    <Group gap="xs" px="lg" py="sm" justify="end" style={{ borderTop: "1px solid var(--line)" }}>
      {step > 0 && (
        <Button variant="default" mr="auto" onClick={() => change({ step: skip(step - 1, -1) })}>
          Back
        </Button>
      )}
      {step === STEPS.length - 1 ? (
        <>
          <Button
            variant="default"
            disabled={!isNamed}
            loading={creation.isPending && creation.variables}
            onClick={() => creation.mutate(true)}
          >
            Open in builder
          </Button>
          <Button
            leftSection={<Rocket />}
            disabled={!isNamed}
            loading={creation.isPending && !creation.variables}
            onClick={() => creation.mutate(false)}
          >
            Deploy
          </Button>
        </>
      ) : inferred ? (
        <Button loading={inference.isPending} onClick={() => change({ step: skip(step + 1, 1) })}>
          Next
        </Button>
      ) : (
        <>
          {step === 0 && inference.isError && (
            <Button variant="default" onClick={() => change({ step: 1 })}>
              Say how it is written
            </Button>
          )}
          <Button disabled={!source} loading={inference.isPending} onClick={() => wizard.infer(choices)}>
            Read a sample
          </Button>
        </>
      )}
    </Group>
  );
}
