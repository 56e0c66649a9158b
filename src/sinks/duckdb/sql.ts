import type { Place } from "../sql/names.ts";

/** The name under which the file is attached. One taken from the file's own could clash with a schema's. */
export const CATALOG = "onceflow_file";

export const identifier = (name: string) => `"${name.replaceAll('"', '""')}"`;

/** SQL cannot hold a NUL character, so values that may have one go as parameters. */
export const literal = (text: string) => `'${text.replaceAll("'", "''")}'`;

/** DuckDB takes names for equal that differ only in the case of ASCII letters. */
export const folded = (name: string) => name.replace(/[A-Z]+/g, (run) => run.toLowerCase());

export const allOf = (conditions: readonly string[]) => (conditions.length > 0 ? conditions.join(" AND ") : "true");

export const qualified = ({ schema, table }: Place) => `${CATALOG}.${identifier(schema)}.${identifier(table)}`;
