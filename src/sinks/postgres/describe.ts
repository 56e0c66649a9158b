import type { Schema } from "../../data/types.ts";

export interface TableDescription {
  /** A field for each column, optional and nullable, of the kind that reaches the column with no cast. */
  readonly schema: Schema;
  /** Onceflow created the table, and so adds and widens its columns. */
  readonly owned: boolean;
}

/** The schema to decode into for a table, or undefined if there is no such table. */
export async function describeTable(
  url: string | undefined,
  name: string,
  signal: AbortSignal,
): Promise<TableDescription | undefined> {
  const [{ Database }, { fieldOf, findTable }] = await Promise.all([
    import("../../clients/postgres/database.ts"),
    import("./catalog.ts"),
  ]);
  const database = new Database(url, { signal });
  try {
    const table = await database.transaction((connection) => findTable(connection, name));
    return table && { schema: table.columns.map(fieldOf), owned: table.owned };
  } finally {
    database.close();
  }
}
