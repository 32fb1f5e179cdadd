import { Box, Button, Flex, Group, Kbd, SegmentedControl, Splitter, Text, Title } from "@mantine/core";
import { useDocumentTitle, useHotkeys } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { Play, Square } from "lucide-react";
import { Suspense, useEffect, useEffectEvent, useRef } from "react";
import { type Question, runQuery } from "../../api/queries";
import { SchemaForm } from "../../forms/SchemaForm";
import { useGetDataSchema } from "../../manifest/schema";
import type { Options } from "../../manifest/types";
import { SPLIT } from "../../ui/split";
import { type Draft, draftOf, questionOf, tableQuery, useDraft, useHistory } from "./kept";
import { Results } from "./Results";
import { Sidebar } from "./Sidebar";
import { SqlEditor } from "./SqlEditor";

const MODES = [
  { value: "sql", label: "SQL" },
  { value: "getData", label: "getData" },
];

export default function QueryPage() {
  useDocumentTitle("Query · Weir");
  const [draft, setDraft] = useDraft();
  const { history, remember, forget } = useHistory();
  const change = (part: Partial<Draft>) => setDraft((before) => ({ ...before, ...part }));
  const running = useRef<AbortController>(null);
  const query = useMutation({
    mutationFn(question: Question) {
      running.current?.abort();
      running.current = new AbortController();
      return runQuery(question, running.current.signal);
    },
    onSuccess: (_, question) => remember(question),
    gcTime: 0,
  });

  function run(part: Partial<Draft> = {}) {
    change({ ...part, isToRun: undefined });
    query.mutate(questionOf({ ...draft, ...part }));
  }
  function stop() {
    running.current?.abort();
    query.reset();
  }
  const onOpen = useEffectEvent(() => draft.isToRun && run());
  useEffect(() => {
    onOpen();
    // Hanging up cancels the query on the server.
    return () => running.current?.abort();
  }, []);
  useHotkeys([["mod+Enter", () => run()]], [], true);

  const showTable = (database: string, table: string) =>
    run(draft.mode === "sql" ? { sql: tableQuery(database, table) } : { getData: { table, database, limit: 1000 } });

  return (
    <Flex className="workspace">
      <Sidebar
        history={history}
        onTable={showTable}
        onRecall={(question) => change(draftOf(question))}
        onForget={forget}
      />
      <div className="column fill">
        <Group className="bar" gap="sm">
          <Title fz="lg">Query</Title>
          <SegmentedControl
            size="xs"
            aria-label="Kind of query"
            data={MODES}
            value={draft.mode}
            onChange={(mode) => change({ mode: mode as Draft["mode"] })}
          />
          <Text size="xs" c="dimmed" ml="auto">
            <Kbd size="xs">Ctrl</Kbd> <Kbd size="xs">Enter</Kbd>
          </Text>
          {query.isPending ? (
            <Button variant="default" leftSection={<Square />} onClick={stop}>
              Stop
            </Button>
          ) : (
            <Button leftSection={<Play />} onClick={() => run()}>
              Run
            </Button>
          )}
        </Group>
        <Splitter {...SPLIT} key={draft.mode} orientation={draft.mode === "sql" ? "vertical" : "horizontal"}>
          <Splitter.Pane defaultSize={draft.mode === "sql" ? 26 : 32} min={10} className="column">
            {draft.mode === "sql" ? (
              <SqlEditor value={draft.sql} onChange={(sql) => change({ sql })} />
            ) : (
              <Suspense>
                <GetDataForm value={draft.getData} onChange={(getData) => change({ getData })} />
              </Suspense>
            )}
          </Splitter.Pane>
          <Splitter.Pane defaultSize={draft.mode === "sql" ? 74 : 68} min={20} className="column">
            <Results query={query} />
          </Splitter.Pane>
        </Splitter>
      </div>
    </Flex>
  );
}

function GetDataForm(props: { value: Options; onChange: (value: Options) => void }) {
  return (
    <Box className="fill scroll" p="md">
      <SchemaForm schema={useGetDataSchema()} {...props} />
    </Box>
  );
}
