import { setTimeout as sleep } from "node:timers/promises";
import type { SinkContext } from "../sink.ts";
import { type Connection, ended } from "./connection.ts";
import type { DuckDbOptions } from "./duckdb.ts";
import { LOCKED } from "./errors.ts";
import { DatabaseFile } from "./file.ts";
import { isInstalled } from "./schema.ts";

/** A short read by another process is waited for in place. After that the run recovers, and so keeps waiting. */
const LOCK_TRIES = 20;
const LOCK_PAUSE = 150;

type Context = Pick<SinkContext, "signal"> & Partial<Pick<SinkContext, "notice">>;

/** One session's use of a file. */
export class Database {
  readonly file: DatabaseFile;
  readonly #settings: DuckDbOptions;
  readonly #context: Context;
  readonly #connections = new Set<Connection>();
  readonly #abort = () => this.close();
  #closed = false;

  constructor(path: string | undefined, settings: DuckDbOptions, context: Context) {
    this.file = DatabaseFile.at(path);
    this.#settings = settings;
    this.#context = context;
    context.signal.addEventListener("abort", this.#abort);
  }

  /** Give it back with `disconnect`. */
  async connect(): Promise<Connection> {
    const { signal, notice } = this.#context;
    for (let tries = 1; !this.#closed && !signal.aborted; tries++) {
      const connection = await this.file.connect(this.#settings).catch(async (error) => {
        if (error.code !== LOCKED || tries === LOCK_TRIES) throw error;
        if (tries === 1) notice?.(LOCKED, `${error.message} Waiting for it.`);
        await sleep(LOCK_PAUSE);
      });
      if (!connection) continue;
      this.#connections.add(connection);
      if (!this.#closed) return connection;
      await this.close();
    }
    throw ended();
  }

  async disconnect(connection: Connection): Promise<void> {
    await connection.close();
    this.#connections.delete(connection);
  }

  /** Creates the file if it is missing. */
  async transaction<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
    const connection = await this.connect();
    try {
      await connection.query("BEGIN");
      const result = await work(connection);
      await connection.query("COMMIT");
      return result;
    } finally {
      await this.disconnect(connection);
    }
  }

  /** A transaction that no other of its kind, and no decision, overlaps. */
  exclusive<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
    return this.file.writing(() => this.transaction(work));
  }

  /** A transaction, or `none` if there is no file. */
  async read<T>(none: T, work: (connection: Connection) => Promise<T>): Promise<T> {
    return this.file.exists ? this.transaction(work) : none;
  }

  /** A transaction, or `none` if the file holds nothing of Onceflow's. */
  own<T>(none: T, work: (connection: Connection) => Promise<T>): Promise<T> {
    return this.read(none, async (connection) => ((await isInstalled(connection)) ? work(connection) : none));
  }

  /** Ends the open checkpoints of a pipeline's shard. Those of other processes cannot have the file open. */
  async evict(owner: string): Promise<void> {
    await Promise.all([...this.file.enlisted].map(([connection, its]) => its === owner && connection.close()));
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#context.signal.removeEventListener("abort", this.#abort);
    await Promise.all([...this.#connections].map((connection) => this.disconnect(connection)));
    await this.file.release();
  }
}

/** Uses a file for one piece of work. */
export async function withDatabase<T>(
  path: string | undefined,
  signal: AbortSignal,
  work: (database: Database) => Promise<T>,
): Promise<T> {
  const database = new Database(path, {}, { signal });
  return work(database).finally(() => database.close());
}
