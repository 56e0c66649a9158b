import { OnceflowError } from "../../data/errors.ts";

export interface Place {
  readonly schema: string;
  readonly table: string;
}

const PART = String.raw`"(?:[^"\0]|"")+"|[^".\0\s](?:[^".\0]*[^".\0\s])?`;
const NAME = new RegExp(String.raw`^\s*(?:(${PART})\.)?(${PART})\s*$`);

export function badName(name: unknown, why: string): OnceflowError {
  return new OnceflowError("usage", "BAD_TABLE_NAME", `${JSON.stringify(name)} cannot name a table: ${why}.`);
}

/** The schema, if there is one, and the table, each with any quotes that it has. */
export function nameParts(name: string): [schema: string | undefined, table: string] {
  const parts = typeof name === "string" ? NAME.exec(name) : null;
  if (!parts) throw badName(name, "write TABLE or SCHEMA.TABLE, with double quotes around a part that has a dot");
  return [parts[1], parts[2]];
}

export function unquoted(part: string): string {
  return part.startsWith('"') ? part.slice(1, -1).replaceAll('""', '"') : part;
}
