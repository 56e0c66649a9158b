type Ask = (sql: string) => Promise<readonly Record<string, unknown>[]>;

/** The ids of a database's prepared transactions, as SQL literals. */
export async function preparedIn(ask: Ask): Promise<string[]> {
  const rows = await ask("SELECT quote_literal(gid) AS gid FROM pg_prepared_xacts WHERE database = current_database()");
  return rows.map(({ gid }) => gid as string);
}

/** A transaction that a killed loader left prepared keeps its locks, and keeps its database from being dropped. */
export async function rollBackPrepared(ask: Ask): Promise<void> {
  for (const id of await preparedIn(ask)) await ask(`ROLLBACK PREPARED ${id}`);
}
