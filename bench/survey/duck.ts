import { DuckDBInstance } from "@duckdb/node-api";
import type { Column } from "./rows.ts";

const instance = await DuckDBInstance.create(":memory:", { autoinstall_known_extensions: "false" });
const connection = await instance.connect();
await connection.run("SET TimeZone = 'UTC'");

/** The rows of the last statement. DuckDB makes the survey's inputs, and works out what each case should give. */
export async function duck(sql: string): Promise<unknown[][]> {
  return (await connection.runAndReadAll(sql)).getRowsJson();
}

export async function columnsOf(select: string): Promise<Column[]> {
  return (await duck(`DESCRIBE ${select}`)).map(([name, type]) => ({ name, type }) as Column);
}
