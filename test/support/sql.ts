import pg from "pg";

// biome-ignore lint/suspicious/noExplicitAny: a test knows its own columns
export type Row = Record<string, any>;

/** The rows of the last statement, on a connection of its own. */
export async function query(url: string, sql: string, values?: unknown[]): Promise<Row[]> {
  const client = new pg.Client(url).on("error", () => {});
  await client.connect();
  try {
    return [await client.query(sql, values)].flat().at(-1)?.rows ?? [];
  } finally {
    await client.end();
  }
}
