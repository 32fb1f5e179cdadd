const ACRONYMS = /\b(csv|json|sql|http|url|tls|gcs|mqtt|sma|ema|twa|ts|tz|id)\b/g;

/** `readCsv` becomes `Read CSV`. */
export function titleOf(key: string) {
  const words = key
    .replace(/([a-z0-9])([A-Z])/g, "$1 $2")
    .toLowerCase()
    .replace(ACRONYMS, (word) => word.toUpperCase())
    .replace(/\b(s3|azure|parquet|kafka|postgres|avro|arrow|protobuf|python)\b/g, capitalised);
  return capitalised(words);
}

const capitalised = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

export const exact = new Intl.NumberFormat("en").format;
export const rough = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
export const counted = (count: number, noun: string) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Times are shown in UTC, as they are in tables. */
export const moment = (time: string | number) => new Date(time).toISOString().slice(0, 19).replace("T", " ");
