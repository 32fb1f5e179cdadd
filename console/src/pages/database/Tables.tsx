import { Box, Button, Flex, Group, Text, Title, UnstyledButton } from "@mantine/core";
import { CircleAlert, Plus, Search, Table2, Trash2 } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { usePermissions } from "../../api/resources";
import type { WorkingCopy } from "../../editing/useWorkingCopy";
import { SchemaForm } from "../../forms/SchemaForm";
import { type Fault, faultsUnder } from "../../manifest/faults";
import { useCatalogue } from "../../manifest/schema";
import { type Database, type Table, withSpec } from "../../manifest/types";
import { Empty } from "../../ui/Empty";
import { prepareTableQuery } from "../query/kept";

/** `faults` have their paths from the list of tables. */
export function Tables({ copy, faults }: { copy: WorkingCopy<Database>; faults: Fault[] }) {
  const { tables } = copy.manifest.spec;
  const schema = useCatalogue().table;
  const can = usePermissions();
  const [chosen, choose] = useState(0);
  const index = Math.min(chosen, tables.length - 1);
  const table = tables[index];
  const setTables = (edited: Table[], field?: string) => copy.edit(withSpec(copy.manifest, { tables: edited }), field);

  function add() {
    const name = `table${tables.length + 1}`;
    setTables([...tables, { name, timeColumn: "time", columns: [{ name: "time", type: "timestamp" }] }]);
    choose(tables.length);
  }
  const addButton = can.edit && (
    <Button variant="default" leftSection={<Plus />} onClick={add}>
      Add table
    </Button>
  );
  if (!table)
    return (
      <Empty
        icon={Table2}
        title="It has no tables yet"
        hint="A table has typed columns, and is partitioned by one that holds times."
      >
        {addButton}
      </Empty>
    );

  return (
    <Flex className="fill">
      <Box className="side scroll" w={240} p="xs">
        {tables.map(({ name, columns }, place) => (
          <UnstyledButton key={place} className="item" aria-current={place === index} onClick={() => choose(place)}>
            {faultsUnder(faults, place).length ? (
              <CircleAlert color="var(--bad)" aria-label="Has faults" />
            ) : (
              <Table2 />
            )}
            <Text span inherit truncate mr="auto">
              {name}
            </Text>
            <Text span size="xs" c="dimmed">
              {columns.length}
            </Text>
          </UnstyledButton>
        ))}
        <Box className="column" mt="xs">
          {addButton}
        </Box>
      </Box>
      <Box className="fill scroll" p="lg">
        <Box maw={720}>
          <Group gap="xs" mb="sm">
            <Title order={2} mr="auto">
              {table.name || "Table"}
            </Title>
            {can.query && copy.stored?.spec.tables.some(({ name }) => name === table.name) && (
              <Button
                component={Link}
                href="/query"
                variant="default"
                leftSection={<Search />}
                onClick={() => prepareTableQuery(copy.name, table.name)}
              >
                Query table
              </Button>
            )}
            {can.edit && (
              <Button variant="default" leftSection={<Trash2 />} onClick={() => setTables(tables.toSpliced(index, 1))}>
                Remove table
              </Button>
            )}
          </Group>
          <SchemaForm
            key={index}
            schema={schema}
            value={table}
            faults={faultsUnder(faults, index)}
            onChange={
              can.edit ? (edited) => setTables(tables.with(index, edited as Table), `table ${index}`) : undefined
            }
          />
        </Box>
      </Box>
    </Flex>
  );
}
