import { deepEqual } from "fast-equals";
import { useState } from "react";

/** Text for a value. It stays as it is typed, even while it does not parse, until the value is changed elsewhere. */
export function useTypedText<T>(
  value: T,
  onChange: (value: T) => void,
  format: (value: T) => string,
  parse: (text: string) => T,
) {
  const [typed, setTyped] = useState<{ text: string; value: T; error?: string }>();
  const current = typed && deepEqual(typed.value, value) ? typed : undefined;
  function type(text: string) {
    try {
      const parsed = parse(text);
      setTyped({ text, value: parsed });
      onChange(parsed);
    } catch (error) {
      setTyped({ text, value, error: (error as Error).message.split("\n")[0] });
    }
  }
  return { text: current?.text ?? format(value), error: current?.error, type };
}
