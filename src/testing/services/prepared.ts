/** A transaction that a killed loader left prepared keeps its locks, and keeps its database from being dropped. */
export async function rollBackPrepared(
  ask: (sql: string) => Promise<readonly Record<string, unknown>[]>,
): Promise<void> {
  const left = await ask("SELECT quote_literal(gid) AS gid FROM pg_prepared_xacts WHERE database = current_database()");
  for (const { gid } of left) await ask(`ROLLBACK PREPARED ${gid}`);
}
