import type { Database } from "../../clients/postgres/database.ts";
import type { Blocker, SinkContext } from "../sink.ts";
import { lockKey } from "./schema.ts";

/** Every transaction of a run holds its advisory lock. Statements are left out, since they can hold secrets. */
const BLOCKERS = `SELECT DISTINCT other.pid, other.usename::text AS role, other.application_name AS application,
    other.state, round(extract(epoch FROM now() - other.xact_start))::int AS seconds
  FROM pg_locks own, unnest(pg_blocking_pids(own.pid)) blocking (pid) JOIN pg_stat_activity other USING (pid)
  WHERE own.locktype = 'advisory' AND own.classid = $1 AND own.objid = $2 AND own.objsubid = 2
    AND own.database = (SELECT oid FROM pg_database WHERE datname = current_database())
  ORDER BY pid`;

type Row = { pid: number; role: string | null; application: string; state: string | null; seconds: number | null };

/** The backends whose locks a pipeline's transactions wait for, in whichever process those run. */
export async function blockersOf(database: Database, { pipeline, shard }: SinkContext): Promise<Blocker[]> {
  const key = lockKey("pipeline", pipeline, shard);
  const rows = await database.transaction((connection) => connection.query<Row>(BLOCKERS, key));
  return rows.map(({ pid, role, application, state, seconds }) => {
    // The server hides the state of another role's backend from all but pg_read_all_stats.
    const facts = [role && `role ${role}`, application, state, seconds !== null && `in a transaction for ${seconds} s`];
    return { pid, description: `process ${pid} of ${database.address.label} (${facts.filter(Boolean).join(", ")})` };
  });
}
