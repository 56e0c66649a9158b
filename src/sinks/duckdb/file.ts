import { existsSync } from "node:fs";
import { totalmem } from "node:os";
import { dirname } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { messageOf, OnceflowError } from "../../data/errors.ts";
import { makeFolder } from "../../data/folders.ts";
import { queue } from "../../data/queue.ts";
import { realPath } from "../../sources/file/names.ts";
import { Connection } from "./connection.ts";
import type { DuckDbOptions } from "./duckdb.ts";
import { classified, OUT_OF_MEMORY } from "./errors.ts";
import { CATALOG, literal } from "./sql.ts";

/** Longer than the default time between checkpoints, since closing and opening rewrite the last rows and indexes. */
const LINGER = 1500;
const MIB = 2 ** 20;
const FIRST_MEMORY = 256 * MIB;

const files = new Map<string, DatabaseFile>();

/**
 * A database file, which is open, and so locked, only while it is in use. The lock is the process's, and would not
 * keep two instances in it from ruining the file. So there is one of these for each path.
 */
export class DatabaseFile {
  readonly path: string;
  /** For whatever moves a ledger or changes a table's definition. */
  readonly writing = queue();
  /** The connections of open checkpoints, each with its pipeline and shard. */
  readonly enlisted = new Map<Connection, string>();
  readonly #opening = queue();
  #instance: DuckDBInstance | undefined;
  #connections = 0;
  #timer: NodeJS.Timeout | undefined;
  #memory = FIRST_MEMORY;

  private constructor(path: string) {
    this.path = path;
  }

  static at(path: string | undefined): DatabaseFile {
    if (!path || /^:memory:|^md:|\0/.test(path))
      throw new OnceflowError("usage", "DUCKDB_NO_FILE", "DuckDB needs the path of a database file on this machine.");
    const real = realPath(path);
    const file = files.get(real) ?? new DatabaseFile(real);
    files.set(real, file);
    return file;
  }

  get exists(): boolean {
    return existsSync(this.path);
  }

  /** Creates the file if it is missing. The settings are those of whoever opens it. */
  connect(settings: DuckDbOptions): Promise<Connection> {
    const classify = (error: unknown) => this.#classify(error, settings);
    return this.#opening(async () => {
      try {
        this.#instance ??= await this.#open(settings);
        const raw = await this.#instance.connect();
        this.#connections++;
        const connection = new Connection(raw, classify, () => this.#closed(connection));
        await connection
          .query(`USE ${CATALOG}; SET TimeZone = 'UTC'; SET Calendar = 'gregorian'`)
          .catch(async (error) => {
            await connection.close();
            throw error;
          });
        return connection;
      } catch (error) {
        throw classify(error);
      }
    });
  }

  /** Closes the file now, unless it is in use. */
  release(): Promise<void> {
    return this.#opening(async () => {
      const instance = this.#instance;
      if (!instance || this.#connections > 0) return;
      this.#instance = undefined;
      clearTimeout(this.#timer);
      // Closing the instance would do this on the main thread. If it fails, the log still holds every commit.
      await run(instance, `DETACH ${CATALOG}`).catch(() => undefined);
      instance.closeSync();
    });
  }

  #closed(connection: Connection): void {
    this.enlisted.delete(connection);
    this.#connections--;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.release(), LINGER).unref();
  }

  async #open({ memoryLimit = this.#memory, threads }: DuckDbOptions): Promise<DuckDBInstance> {
    try {
      await makeFolder(dirname(this.path));
    } catch (cause) {
      throw new OnceflowError(
        "usage",
        "DUCKDB_CANNOT_OPEN",
        `Cannot create ${this.path}: ${messageOf(cause)}. Name a file that this user can write to.`,
      );
    }
    const instance = await DuckDBInstance.create(":memory:", {
      autoinstall_known_extensions: "false",
      autoload_known_extensions: "false",
      memory_limit: `${memoryLimit}B`,
      temp_directory: `${this.path}.tmp`,
      ...(threads && { threads: String(threads) }),
    });
    try {
      // With no type, the name's ending could make it a view of a CSV file, whose tables would live in memory.
      await run(
        instance,
        `ATTACH ${literal(this.path)} AS ${CATALOG} (TYPE duckdb); SET enable_external_access = false`,
      );
      return instance;
    } catch (error) {
      instance.closeSync();
      throw error;
    }
  }

  /** An index must fit in memory, so no one limit suits all tables. */
  #classify(cause: unknown, { memoryLimit }: DuckDbOptions): OnceflowError {
    const error = classified(cause, this.path);
    if (error === cause || error.code !== OUT_OF_MEMORY) return error;
    const most = Math.floor(0.8 * Math.min(totalmem(), process.constrainedMemory() || Infinity));
    const limit = memoryLimit ?? this.#memory;
    const what = `DuckDB needs more than ${Math.round(limit / MIB)} MiB of memory for ${this.path}.`;
    if (memoryLimit || limit >= most) {
      const advice = memoryLimit ? "Raise memoryLimit." : "This machine has no more.";
      return new OnceflowError("fatal", error.code, `${what} ${advice}`, { cause });
    }
    this.#memory = Math.min(most, 2 * limit);
    const raised = `SET memory_limit = '${this.#memory}B'`;
    this.#opening(async () => this.#instance && run(this.#instance, raised)).catch(() => undefined);
    return new OnceflowError("passing", error.code, `${what} It gets twice as much from now on.`, { cause });
  }
}

async function run(instance: DuckDBInstance, sql: string): Promise<void> {
  const connection = await instance.connect();
  await connection.run(sql).finally(() => connection.disconnectSync());
}
