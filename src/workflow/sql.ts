import type { Connection } from "../clients/postgres/connection.ts";
import { Database } from "../clients/postgres/database.ts";
import { serverError } from "../clients/postgres/errors.ts";
import { block, literal } from "../clients/postgres/sql.ts";
import { OnceflowError } from "../data/errors.ts";
import { define, ensureSchema, lockKey } from "../sinks/postgres/schema.ts";
import type { TaskContext } from "./action.ts";
import { patiently } from "./patience.ts";
import type { SqlOptions } from "./workflow.ts";

const TABLE = `CREATE TABLE IF NOT EXISTS onceflow.actions (
  key uuid PRIMARY KEY, workflow text NOT NULL, action text NOT NULL, at timestamptz NOT NULL DEFAULT now())`;

/** How long a timeout or a stop waits to end the statement on the server, in milliseconds. */
const EVICTION = 3000;

async function install(connection: Connection): Promise<void> {
  await ensureSchema(connection, "onceflow");
  const found = await connection.query(
    "SELECT FROM pg_class WHERE relnamespace = 'onceflow'::regnamespace AND relname = 'actions'",
  );
  if (found.length === 0) await define(connection, "create the table onceflow.actions", TABLE);
}

/** Ends any earlier attempt and takes its place. A server goes on with a statement whose client has gone. */
async function evict(connection: Connection, key: string): Promise<void> {
  await connection.query(
    `SELECT pg_terminate_backend(pid) FROM pg_locks
      WHERE locktype = 'advisory' AND classid = $1 AND objid = $2 AND objsubid = 2 AND pid <> pg_backend_pid()`,
    lockKey("action", key),
  );
  await connection.query(`SELECT pg_advisory_xact_lock(${lockKey("action", key)})`);
}

/** Settles an attempt that was given up, whose COMMIT may have been on its way. False if the server cannot tell in time. */
function hasCommitted(url: string | undefined, key: string): Promise<boolean> {
  const database = new Database(url, { signal: AbortSignal.timeout(EVICTION) });
  const look = async (connection: Connection) => {
    await evict(connection, key);
    return (await connection.query("SELECT FROM onceflow.actions WHERE key = $1", [key])).length > 0;
  };
  return database
    .transaction(look)
    .catch(() => false)
    .finally(() => database.close());
}

/** The action's key commits with its statements, so an attempt that finds the key has nothing to do. */
export async function runSql(
  url: string | undefined,
  text: string,
  options: SqlOptions,
  context: TaskContext,
): Promise<void> {
  const { signal, key, workflow, path, emit } = context;
  const values = typeof options.values === "function" ? options.values(context) : options.values;
  const notice = (code: string, message: string) => emit({ kind: "notice", code, message });
  const apply = async (connection: Connection) => {
    await evict(connection, key);
    const fresh = await connection.query(
      "INSERT INTO onceflow.actions (key, workflow, action) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING key",
      [key, workflow, path],
    );
    if (fresh.length === 0) return;
    // EXECUTE refuses a COMMIT among the statements, which would part them from the key.
    await (values?.length
      ? connection.query(text, values)
      : connection.query(block(`BEGIN EXECUTE ${literal(text)}; END`)));
  };
  const database = new Database(url, { signal, notice });
  try {
    await patiently(context, async (reached) => {
      await database.transaction(install).catch(reworded);
      reached();
      await database.transaction(apply).catch(reworded);
    });
  } catch (error) {
    if (!signal.aborted) throw error;
    if (!(await hasCommitted(url, key))) throw error;
  } finally {
    database.close();
  }
}

/** A load waits for a privilege, or after being cancelled. An action fails, so that its failure branch can tell someone. */
function reworded(error: unknown): never {
  const said = serverError(error);
  if (!said) throw error;
  if (said.code === "0A000" && said.message.includes("transaction commands")) {
    const message = "The SQL runs in a transaction of its own. Leave out BEGIN, COMMIT, ROLLBACK and SAVEPOINT.";
    throw new OnceflowError("usage", "SQL_FAILED", message);
  }
  if (!["42501", "57014", "55P03"].includes(said.code ?? "")) throw error;
  throw new OnceflowError("fatal", "SQL_FAILED", `The database said: ${said.message} (SQLSTATE ${said.code}).`);
}
