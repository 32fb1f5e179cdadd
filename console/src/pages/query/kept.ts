// What the query workspace keeps in the browser.

import type { Schemas } from "../../api/client";
import { type Question, quoted } from "../../api/queries";
import { keep, readKept, useKept } from "../../editing/kept";

const HISTORY_LENGTH = 50;

export interface Draft {
  mode: "sql" | "getData";
  sql: string;
  getData: Schemas["DataRequest"];
  /** It was written by another page, to be run as soon as this one opens. */
  isToRun?: boolean;
}

const BLANK: Draft = { mode: "sql", sql: "", getData: {} };

export const useDraft = () => useKept("query", BLANK);
export const questionOf = ({ mode, sql, getData }: Draft): Question =>
  mode === "sql" ? { sql: { query: sql } } : { getData };
export const draftOf = (question: Question): Partial<Draft> =>
  "sql" in question ? { mode: "sql", sql: question.sql.query } : { mode: "getData", getData: question.getData };

/** Both names are quoted unless they are plain. A table may be named after a keyword, which its database's name makes safe. */
export const tableQuery = (database: string, table: string) =>
  `SELECT * FROM ${quoted(database)}.${quoted(table)} LIMIT 1000`;

export function prepareTableQuery(database: string, table: string) {
  keep("query", {
    ...BLANK,
    ...readKept<Draft>("query"),
    mode: "sql",
    sql: tableQuery(database, table),
    isToRun: true,
  });
}

export const summaryOf = (question: Question) =>
  "sql" in question
    ? question.sql.query
    : `getData ${Object.entries(question.getData)
        .map(([key, value]) => `${key}=${value}`)
        .join(" ")}`;

export function useHistory() {
  const [history, setHistory] = useKept<Question[]>("history", []);
  const remember = (question: Question) =>
    setHistory((past) =>
      [question, ...past.filter((other) => summaryOf(other) !== summaryOf(question))].slice(0, HISTORY_LENGTH),
    );
  return { history, remember, forget: () => setHistory([]) };
}
