import { Box, Button, Group, Tabs, Text, UnstyledButton } from "@mantine/core";
import { ChevronDown, ChevronRight, Table2 } from "lucide-react";
import { useState } from "react";
import type { Question } from "../../api/queries";
import { useDatabases } from "../../api/resources";
import type { Table } from "../../manifest/types";
import { IconButton } from "../../ui/IconButton";
import { summaryOf } from "./kept";

interface Props {
  history: Question[];
  onTable: (database: string, table: string) => void;
  onRecall: (question: Question) => void;
  onForget: () => void;
}

export function Sidebar({ history, onTable, onRecall, onForget }: Props) {
  const databases = useDatabases();
  return (
    <Tabs defaultValue="tables" className="column side" w={260}>
      <Tabs.List px="xs" h={47}>
        <Tabs.Tab value="tables">Tables</Tabs.Tab>
        <Tabs.Tab value="history">History</Tabs.Tab>
      </Tabs.List>
      <Tabs.Panel value="tables" className="fill scroll" p={6}>
        {databases.map(({ metadata: { name }, spec }) => (
          <Box key={name} mb="xs">
            <Text size="xs" fw={600} c="dimmed" p={6}>
              {name}
            </Text>
            {spec.tables.map((table) => (
              <TableEntry key={table.name} table={table} onPick={() => onTable(name, table.name)} />
            ))}
          </Box>
        ))}
        {!databases.length && (
          <Text size="sm" c="dimmed" p="xs">
            There are no databases yet.
          </Text>
        )}
      </Tabs.Panel>
      <Tabs.Panel value="history" className="fill scroll" p={6}>
        {history.map((question, index) => (
          <UnstyledButton key={index} className="item" onClick={() => onRecall(question)}>
            <Text span size="xs" ff="monospace" lineClamp={3} className="whole-cell">
              {summaryOf(question)}
            </Text>
          </UnstyledButton>
        ))}
        {history.length ? (
          <Button variant="subtle" mt="xs" onClick={onForget}>
            Clear history
          </Button>
        ) : (
          <Text size="sm" c="dimmed" p="xs">
            Queries that you run are listed here.
          </Text>
        )}
      </Tabs.Panel>
    </Tabs>
  );
}

function TableEntry({ table, onPick }: { table: Table; onPick: () => void }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <Group gap={0} wrap="nowrap">
        <UnstyledButton className="item fill" onClick={onPick}>
          <Table2 color="var(--accent)" />
          <Text span inherit truncate>
            {table.name}
          </Text>
        </UnstyledButton>
        <IconButton
          label={`Columns of ${table.name}`}
          icon={isOpen ? ChevronDown : ChevronRight}
          aria-expanded={isOpen}
          onClick={() => setOpen(!isOpen)}
        />
      </Group>
      {isOpen &&
        table.columns.map(({ name, type }) => (
          <Group key={name} justify="space-between" pl={32} pr={8} py={2} wrap="nowrap">
            <Text size="xs" truncate>
              {name}
            </Text>
            <Text size="xs" c="dimmed">
              {type}
            </Text>
          </Group>
        ))}
    </>
  );
}
