import { isInteger, parse, stringify } from "lossless-json";

/** An integer that a double would round stays a bigint. */
export const narrow = (integer: bigint) => (Number.isSafeInteger(Number(integer)) ? Number(integer) : integer);

export const parseJson = <T>(text: string) =>
  parse(text, null, (digits) => (isInteger(digits) ? narrow(BigInt(digits)) : Number(digits))) as T;

export const toJson = (value: unknown) => stringify(value) ?? "null";

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);
