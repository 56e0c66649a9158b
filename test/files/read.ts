import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import {
  type DuckDBBlobValue,
  type DuckDBDateValue,
  DuckDBInstance,
  type DuckDBListValue,
  type DuckDBStructValue,
  type DuckDBTimeValue,
  type DuckDBValue,
} from "@duckdb/node-api";
import type { Field, Schema } from "../../src/index.ts";

const instance = await DuckDBInstance.create(":memory:", { threads: "1", autoinstall_known_extensions: "false" });

async function connectDuckDb() {
  const connection = await instance.connect();
  await connection.run("SET TimeZone = 'UTC'");
  return connection;
}

/** Each row's values, with integers of 64 bits and decimals as text. */
export async function duck(sql: string, ...values: string[]): Promise<unknown[][]> {
  const connection = await connectDuckDb();
  const result = await connection.runAndReadAll(sql, values).finally(() => connection.closeSync());
  return result.getRowsJson();
}

/** Every file below a folder, by its path from there. */
export function filesIn(folder: string): string[] {
  const entries = existsSync(folder) ? readdirSync(folder, { recursive: true, withFileTypes: true }) : [];
  return entries
    .flatMap((entry) => (entry.isFile() ? join(entry.parentPath, entry.name).slice(folder.length + 1) : []))
    .sort();
}

/** A value from DuckDB as user functions would see it. A decimal has no zeros at its end. */
function plain({ type }: Field, value: DuckDBValue): unknown {
  if (value === null) return null;
  if (type.kind === "list") return (value as DuckDBListValue).items.map((item) => plain(type.item, item));
  if (type.kind === "record") {
    const values = Object.values((value as DuckDBStructValue).entries);
    return Object.fromEntries(type.fields.map((field, i) => [field.name, plain(field, values[i])]));
  }
  if (type.kind === "decimal" && typeof value !== "string") return String(value).replace(/\.0*$|(\..*?)0+$/, "$1");
  if (type.kind === "date") return new Date((value as DuckDBDateValue).days * 864e5).toISOString().slice(0, 10);
  if (type.kind === "string" && typeof value === "object")
    return Buffer.from((value as DuckDBBlobValue).bytes).toString();
  if (type.kind === "bytes") return new Uint8Array((value as DuckDBBlobValue).bytes);
  return typeof value === "object" ? (value as DuckDBTimeValue).micros : value;
}

/** The rows of a table that has no partitions, by DuckDB's reader and in the order of its files. */
export async function parquetRows(table: string, schema: Schema, where = "true"): Promise<Record<string, unknown>[]> {
  if (filesIn(table).length === 0) return [];
  const connection = await connectDuckDb();
  // The client would drop a byte-order mark from the start of a string.
  const columns = schema.map(({ name, type }) => (type.kind === "string" ? `encode("${name}")` : `"${name}"`));
  const result = await connection.runAndReadAll(`SELECT ${columns} FROM read_parquet($1) WHERE ${where}`, [
    `${table}/**/*.parquet`,
  ]);
  connection.closeSync();
  return result
    .getRows()
    .map((row) => Object.fromEntries(schema.map((field, i) => [field.name, plain(field, row[i])])));
}

export const linesIn = (table: string) =>
  filesIn(table).flatMap((file) => readFileSync(join(table, file), "utf8").split("\n").slice(0, -1));
