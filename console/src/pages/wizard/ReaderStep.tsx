import { Button, FileButton, Group, SimpleGrid, Stack, Text, Title, UnstyledButton } from "@mantine/core";
import { ArrowLeft, Cloud, Code, Database, FileUp, Folder, Globe, type LucideIcon, Radio, Table2 } from "lucide-react";
import { useFiles } from "../../editing/files";
import { SchemaForm } from "../../forms/SchemaForm";
import { useCatalogue } from "../../manifest/schema";
import { Prose } from "../../ui/Prose";
import { FILE } from "./choices";
import type { Wizard } from "./useWizard";

/** The readers that the server can take a sample from. */
const SOURCES: Record<string, [string, LucideIcon]> = {
  readS3: ["Amazon S3", Cloud],
  readGcs: ["Google Cloud Storage", Cloud],
  readAzure: ["Azure Storage", Cloud],
  readFiles: ["Files on the server", Folder],
  readParquet: ["Parquet files", Table2],
  readHttp: ["HTTP", Globe],
  readKafka: ["Kafka", Radio],
  readPostgres: ["PostgreSQL", Database],
  readSqlServer: ["SQL Server", Database],
  readExpression: ["Expression", Code],
};

export function ReaderStep({ wizard }: { wizard: Wizard }) {
  const { source = "", readers } = wizard.choices;
  const kind = useCatalogue().kinds.get(source);
  const choose = (source?: string) => wizard.changeSource({ source, hints: {}, writer: {}, name: "" });
  if (kind) {
    return (
      <Stack>
        <div>
          <Group justify="space-between">
            <Title order={2}>{SOURCES[source]?.[0]}</Title>
            <Button variant="subtle" leftSection={<ArrowLeft />} onClick={() => choose()}>
              Another source
            </Button>
          </Group>
          <Text size="sm" c="dimmed">
            <Prose>{kind.description}</Prose>
          </Text>
        </div>
        <div>
          <SchemaForm
            schema={kind.options}
            value={readers[source] ?? {}}
            onChange={(options) => wizard.changeSource({ readers: { ...readers, [source]: options } })}
          />
        </div>
      </Stack>
    );
  }
  return (
    <Stack>
      <Title order={2}>Where is the data?</Title>
      <FileButton
        onChange={(dropped) => dropped && useFiles.setState({ dropped })}
        inputProps={{ "aria-label": "File to import" }}
      >
        {(props) => (
          <UnstyledButton className="choice" py="lg" aria-pressed={source === FILE} {...props}>
            <FileUp color="var(--accent)" />
            <div>
              {wizard.file?.name ?? "A file on this computer"}
              <Text size="xs" c="dimmed">
                Choose one, or drop it anywhere: CSV, JSON, Parquet, Avro or Arrow.
              </Text>
            </div>
          </UnstyledButton>
        )}
      </FileButton>
      <SimpleGrid cols={2} spacing="xs">
        {Object.entries(SOURCES).map(([key, [title, Icon]]) => (
          <UnstyledButton key={key} className="choice" onClick={() => choose(key)}>
            <Icon color="var(--accent)" />
            {title}
          </UnstyledButton>
        ))}
      </SimpleGrid>
    </Stack>
  );
}
