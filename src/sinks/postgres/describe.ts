import type { TableDescription } from "../tables.ts";

/** `describeTable` for many tables, on one connection. */
export async function describeTables(
  url: string | undefined,
  names: readonly string[],
  signal: AbortSignal,
): Promise<(TableDescription | undefined)[]> {
  const [{ Database }, { fieldOf, findTable }] = await Promise.all([
    import("../../clients/postgres/database.ts"),
    import("./catalog.ts"),
  ]);
  const database = new Database(url, { signal });
  try {
    return await database.transaction(async (connection) => {
      const described: (TableDescription | undefined)[] = [];
      for (const name of names) {
        const table = await findTable(connection, name);
        described.push(table && { schema: table.columns.map(fieldOf), owned: table.owned, key: table.key });
      }
      return described;
    });
  } finally {
    database.close();
  }
}

/** The schema to decode into for a table, or undefined if there is no such table. */
export async function describeTable(
  url: string | undefined,
  name: string,
  signal: AbortSignal,
): Promise<TableDescription | undefined> {
  return (await describeTables(url, [name], signal))[0];
}
