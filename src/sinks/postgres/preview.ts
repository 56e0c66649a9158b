import type { Connection } from "../../clients/postgres/connection.ts";
import { Database } from "../../clients/postgres/database.ts";
import type { SinkInput } from "../sink.ts";
import type { TablePreview } from "../tables.ts";
import { findTable } from "./catalog.ts";
import { encoderOf } from "./encoder/encoder.ts";
import { fitTable, foresee } from "./fit.ts";
import { layoutOf } from "./layout.ts";
import type { TableOptions } from "./postgres.ts";

/** A connection that runs queries, notes definitions, and passes over locks and Onceflow's own bookkeeping. */
function recording(connection: Connection, statements: string[]): Connection {
  const query = async (sql: string, values?: readonly unknown[]) => {
    const statement = sql.replace(/^(\s*(SET LOCAL|SELECT pg_advisory)[^;]*;?)*\s*/, "");
    if (/^(SELECT|WITH)\b/.test(statement)) {
      return connection.query(statement, values as unknown[]);
    }
    if (/^(CREATE|ALTER)\b/.test(statement)) statements.push(statement);
    return [];
  };
  return { query } as Connection;
}

/** What opening the sink would do for an input. The server itself sees to it that nothing is written. */
export async function previewTable(
  url: string | undefined,
  given: SinkInput,
  signal: AbortSignal,
): Promise<TablePreview> {
  const input = given as SinkInput<TableOptions>;
  const database = new Database(url, { signal });
  try {
    const { encoding } = await database.facts();
    return await database.transaction(async (connection) => {
      await connection.query("SET TRANSACTION READ ONLY");
      const statements: string[] = [];
      await fitTable(recording(connection, statements), input);
      const found = await findTable(connection, input.name);
      // A new table's columns are made to fit.
      if (!found) return { statements, check: () => [] };
      const { table } = await foresee(connection, found, input);
      const encode = encoderOf(input.schema, layoutOf(0, input, table, encoding).recipe);
      return { statements, check: (batch) => encode(batch).refused };
    });
  } finally {
    database.close();
  }
}
