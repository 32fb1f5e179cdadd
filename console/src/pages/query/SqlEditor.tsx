import type { CompletionContext } from "@codemirror/autocomplete";
import { PostgreSQL, sql, SQLDialect } from "@codemirror/lang-sql";
import { Prec } from "@codemirror/state";
import { keymap } from "@codemirror/view";
import { useMemo } from "react";
import { toJson } from "../../api/json";
import { quoted } from "../../api/queries";
import { useDatabases } from "../../api/resources";
import { CodeEditor } from "../../ui/CodeEditor";

// PostgreSQL's own list has hundreds of words, which would bury the names.
const KEYWORDS = `select distinct from where group by having order asc desc limit offset as on using join inner left right full outer cross
  union intersect except all with and or not in is null like ilike between case when then else end over partition interval cast true false`;
const FUNCTIONS =
  "count sum avg min max median stddev first_value last_value lag lead date_bin date_trunc now coalesce round abs";
const dialect = SQLDialect.define({
  ...PostgreSQL.spec,
  keywords: KEYWORDS.replace(/\s+/g, " "),
  builtin: FUNCTIONS,
  types: "",
  caseInsensitiveIdentifiers: true,
});

// The page runs the query on this key, so the editor must not add a line.
const leaveRunKey = Prec.highest(keymap.of([{ key: "Mod-Enter", run: () => true }]));

type Columns = Record<string, string[]>;

function completion(databases: Record<string, Columns>) {
  const tables = Object.values(databases).flatMap(Object.entries<string[]>);
  return [
    sql({ dialect, schema: { ...Object.fromEntries(tables), ...databases }, upperCaseKeywords: true }),
    // The library completes a column only after its table's name. This adds those of the tables that the query mentions.
    dialect.language.data.of({
      autocomplete(context: CompletionContext) {
        const word = context.matchBefore(/[\w.]+/);
        if (!word || word.text.includes(".")) return null;
        const words = context.state.doc.toString().split(/[^\w-]+/);
        const options = tables
          .filter(([table]) => words.includes(table))
          .flatMap(([table, columns]) =>
            columns.map((label) => ({ label, apply: quoted(label), detail: table, type: "property", boost: 1 })),
          );
        return { from: word.from, options };
      },
    }),
    leaveRunKey,
  ];
}

export function SqlEditor(props: { value: string; onChange: (sql: string) => void }) {
  const names = useDatabases().map(({ metadata, spec }) => [
    metadata.name,
    Object.fromEntries(spec.tables.map(({ name, columns }) => [name, columns.map((column) => column.name)])),
  ]);
  // As text, so that the editor is set up again only when a name changes.
  const key = toJson(Object.fromEntries(names));
  const extension = useMemo(() => completion(JSON.parse(key)), [key]);
  return <CodeEditor fills label="SQL" placeholder="SELECT * FROM …" extension={extension} {...props} />;
}
