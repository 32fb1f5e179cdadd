// Work that has not been saved is kept in the browser, by namespace, so that a reload or a failure loses none of it.

import { notifications } from "@mantine/notifications";
import { useEffect, useState } from "react";
import { parseJson, toJson } from "../api/json";
import { useSession } from "../api/session";

const storageKey = (key: string) => `weir/${useSession.getState().namespace}/${key}`;

export function readKept<T>(key: string) {
  const text = localStorage.getItem(storageKey(key));
  return text ? parseJson<T>(text) : undefined;
}

export function keep(key: string, value: unknown) {
  try {
    if (value === undefined) localStorage.removeItem(storageKey(key));
    else localStorage.setItem(storageKey(key), toJson(value));
  } catch {
    notifications.show({
      id: "storage",
      color: "red",
      message: "The browser's storage is full, so a reload would lose your edits.",
    });
  }
}

/** What follows the prefix, for each key that starts with it. */
export function keptUnder(prefix: string) {
  const start = storageKey(prefix);
  return Object.keys(localStorage).flatMap((key) => (key.startsWith(start) ? [key.slice(start.length)] : []));
}

export function useKept<T>(key: string, initial: T) {
  const [value, setValue] = useState(() => readKept<T>(key) ?? initial);
  useEffect(() => keep(key, value), [key, value]);
  return [value, setValue] as const;
}
