import { releaseAfterTest, uniqueName } from "./scratch.ts";
import { query, type Row } from "./sql.ts";

export { query, type Row };

export interface Database {
  readonly url: string;
  readonly name: string;
  /** The rows of the last statement. Each call has its own connection, so it works across restarts of the server. */
  query(sql: string, values?: unknown[]): Promise<Row[]>;
  /** 0 while the table does not exist. */
  count(table: string): Promise<number>;
  drop(): Promise<void>;
}

/** An empty database, on the shared server unless another is given. Made inside a test, it is dropped after it. */
export async function scratchDatabase(server = process.env.DATABASE_URL as string): Promise<Database> {
  const name = uniqueName();
  await query(server, `CREATE DATABASE ${name}`);
  const database = databaseNamed(server, name);
  // A test's own server may be gone by then, and takes its databases with it.
  if (server === process.env.DATABASE_URL) releaseAfterTest(database.drop);
  return database;
}

export function databaseNamed(server: string, name: string): Database {
  const url = Object.assign(new URL(server), { pathname: name }).href;
  return {
    url,
    name,
    query: (sql, values) => query(url, sql, values),
    async count(table) {
      const [{ found }] = await query(url, "SELECT to_regclass($1) AS found", [table]);
      return found ? Number((await query(url, `SELECT count(*) FROM ${found}`))[0].count) : 0;
    },
    drop: async () => void (await query(server, `DROP DATABASE IF EXISTS ${name} WITH (FORCE)`)),
  };
}
