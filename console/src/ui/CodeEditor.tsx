import { json } from "@codemirror/lang-json";
import { python } from "@codemirror/lang-python";
import { sql } from "@codemirror/lang-sql";
import { yaml } from "@codemirror/lang-yaml";
import { HighlightStyle, indentUnit, syntaxHighlighting } from "@codemirror/language";
import type { Extension } from "@codemirror/state";
import { EditorView } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import CodeMirror from "@uiw/react-codemirror";
import { useCallback, useLayoutEffect, useMemo, useRef } from "react";
import { nonce } from "../shell/theme";
import "./CodeEditor.css";

const LANGUAGES: Record<string, () => Extension> = { sql, yaml, json, python: () => [python(), indentUnit.of("    ")] };
const SETUP = { foldGutter: false, highlightActiveLine: false, highlightActiveLineGutter: false, drawSelection: false };

const highlighting = HighlightStyle.define([
  { tag: [tags.keyword, tags.typeName], color: "var(--violet)" },
  { tag: tags.string, color: "var(--good)" },
  { tag: [tags.number, tags.bool, tags.null], color: "var(--wait)" },
  { tag: [tags.definition(tags.propertyName), tags.function(tags.variableName)], color: "var(--blue)" },
  { tag: tags.comment, color: "var(--mantine-color-dimmed)", fontStyle: "italic" },
]);

interface Props {
  label: string;
  value: string;
  onChange?: (text: string) => void;
  language?: string;
  extension?: Extension;
  placeholder?: string;
  /** It fills its pane, instead of growing with the text. */
  fills?: boolean;
}

/** Without `onChange` it only shows the text. Tab moves on to the next control, as it does everywhere else. */
export function CodeEditor({ label, value, onChange, language = "", extension, placeholder, fills }: Props) {
  const extensions = useMemo(
    () => [
      LANGUAGES[language]?.() ?? [],
      extension ?? [],
      EditorView.lineWrapping,
      syntaxHighlighting(highlighting),
      EditorView.cspNonce.of(nonce),
      EditorView.contentAttributes.of({ "aria-label": label, tabindex: "0" }),
    ],
    [language, extension, label],
  );
  // A new handler would set the editor up again, and close its completions.
  const latest = useRef(onChange);
  useLayoutEffect(() => void (latest.current = onChange));
  const report = useCallback((text: string) => latest.current?.(text), []);
  return (
    <CodeMirror
      className={fills ? "code fill" : "code boxed"}
      theme="none"
      basicSetup={SETUP}
      indentWithTab={false}
      readOnly={!onChange}
      onChange={report}
      {...{ value, extensions, placeholder }}
    />
  );
}
