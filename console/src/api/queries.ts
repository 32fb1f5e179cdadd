import { parse } from "lossless-json";
import { answer, api, type Schemas } from "./client";
import { toJson } from "./json";
import type { Rows } from "./trials";

/** A tab cannot hold an answer of any size. Past either limit, the first rows are shown. */
const MAX_CHARACTERS = 48 << 20;
const MAX_ROWS = 500_000;

export type Question = { sql: Schemas["SqlRequest"] } | { getData: Schemas["DataRequest"] };
export type Answer = Rows & { isCut: boolean; milliseconds: number };

export const FORMATS = {
  CSV: { accept: "text/csv", extension: "csv" },
  JSON: { accept: "application/json", extension: "json" },
  Arrow: { accept: "application/vnd.apache.arrow.stream", extension: "arrows" },
};

async function ask(question: Question, accept: string, signal?: AbortSignal) {
  const options = { headers: { Accept: accept }, parseAs: "stream", signal } as const;
  const call =
    "sql" in question
      ? api.POST("/servicegateway/sql", { body: question.sql, ...options })
      : api.POST("/servicegateway/data", { body: question.getData, ...options });
  return (await answer(call)) as ReadableStream<BufferSource>;
}

async function readStart(stream: ReadableStream<BufferSource>) {
  const reader = stream.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    text += part.value;
    if (text.length > MAX_CHARACTERS) {
      await reader.cancel();
      return { text: closeAtLastRow(text), isCut: true };
    }
  }
  return { text, isCut: false };
}

/** Every row starts with the same key, and its quotes would be escaped within a value. */
function closeAtLastRow(text: string) {
  const rowStart = /"payload":\[(\{"(?:[^"\\]|\\.)*":)/.exec(text)?.[1];
  const end = text.lastIndexOf(`,${rowStart}`);
  if (end < 0) throw new Error("The first row is too large to show. Download the answer instead.");
  return `${text.slice(0, end)}]}`;
}

/** Every cell is the text that the server wrote, so no digit of a long integer, a decimal or a time is lost. */
export async function runQuery(question: Question, signal?: AbortSignal): Promise<Answer> {
  const started = performance.now();
  const { text, isCut } = await readStart(await ask(question, FORMATS.JSON.accept, signal));
  const milliseconds = performance.now() - started;
  const { header, payload } = parse(text) as { header: Pick<Rows, "columns">; payload: Record<string, unknown>[] };
  const cell = (value: unknown) => (value == null ? null : typeof value === "string" ? value : toJson(value));
  const rows = payload.slice(0, MAX_ROWS).map((row) => header.columns.map(({ name }) => cell(row[name])));
  return { columns: header.columns, rows, isCut: isCut || payload.length > MAX_ROWS, milliseconds };
}

export const fetchWholeAnswer = async (question: Question, accept: string) =>
  new Response(await ask(question, accept)).blob();

/** A name as SQL must have it. Plain names are left bare, to be easier to read. */
export const quoted = (name: string) => (/^[A-Za-z_]\w*$/.test(name) ? name : `"${name.replaceAll('"', '""')}"`);
