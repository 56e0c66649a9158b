import type { Schema } from "../../data/types.ts";

export interface TableDescription {
  /** A field for each column, optional and nullable, of the kind that reaches the column with no cast. */
  readonly schema: Schema;
  /** Onceflow created the table, and so adds and widens its columns. */
  readonly owned: boolean;
  /** The columns of its primary key, or else of its only unique index, if it has either. */
  readonly key: readonly string[];
}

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
