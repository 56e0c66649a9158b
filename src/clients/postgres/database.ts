import { OnceflowError } from "../../data/errors.ts";
import { type Address, parseAddress } from "./address.ts";
import { Allowance } from "./allowance.ts";
import { Connection, type Diagnosis } from "./connection.ts";
import { offersNoTls, serverError } from "./errors.ts";
import { isTlsOptional, NO_TLS } from "./tls.ts";

export interface DatabaseOptions {
  /** Aborting it closes every connection. */
  readonly signal: AbortSignal;
  notice?(code: string, message: string): void;
  /** Default: one of its own, with no limit. */
  readonly allowance?: Allowance;
}

export interface ServerFacts {
  /** The connections go through a pooler, which may have few to give. */
  readonly pooled: boolean;
  readonly encoding: string;
}

export interface BeginOptions {
  /** All statements see one snapshot. */
  readonly snapshot?: boolean;
  /** Statements to run first, in the same round trip. */
  readonly setup?: string;
  /** It may last for a checkpoint, or wait for one. */
  readonly long?: boolean;
}

/** Names one transaction on the server, where a process id alone may pass to another client of a pooler. */
interface Backend {
  readonly pid: number;
  readonly started: string;
}

const OLDEST_VERSION = 15;

/** All local, so that nothing is left on a pooler's connection and nothing is expected of one. */
const SETTINGS = `SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;
  SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO, YMD';
  SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 1; SET LOCAL bytea_output = hex;
  SET LOCAL standard_conforming_strings = on; SET LOCAL client_min_messages = warning; SET LOCAL jit = off`;

const INTRODUCTION = `SELECT pg_backend_pid() AS pid, extract(epoch FROM now())::text AS started,
  current_setting('server_version_num')::int / 10000 AS version, current_setting('server_encoding') AS encoding,
  CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END,
  CASE WHEN current_setting('transaction_timeout', true) <> '0' THEN set_config('transaction_timeout', '0', true) END`;

const ACTIVITY = `SELECT wait_event_type AS waits, wait_event AS event, array_to_string(pg_blocking_pids(pid), ', ') AS blockers
  FROM pg_stat_activity
  WHERE pid = $1 AND pid <> pg_backend_pid() AND (extract(epoch FROM xact_start) = $2::numeric OR state = 'disabled')`;

/** A server, reached through transactions only. It holds a connection for each open one, and one to ask about them. */
export class Database {
  readonly address: Address;
  readonly #options: DatabaseOptions;
  readonly #all = new Set<Connection>();
  readonly #allowance: Allowance;
  /** For each open transaction, what frees its seat in the allowance. */
  readonly #seats = new Map<Connection, () => void>();
  readonly #closing = new AbortController();
  readonly #onAbort = () => this.close();
  #facts: ServerFacts | undefined;
  #closed: boolean;

  /** Checks the URL, and opens nothing. */
  constructor(url: string | undefined, options: DatabaseOptions) {
    this.address = parseAddress(url);
    this.#options = options;
    this.#allowance = options.allowance ?? new Allowance();
    this.#closed = options.signal.aborted;
    options.signal.addEventListener("abort", this.#onAbort);
  }

  async facts(): Promise<ServerFacts> {
    if (!this.#facts) await this.transaction(async () => {});
    return this.#facts as ServerFacts;
  }

  /** The connection is the caller's until it is given to `commit` or `abandon`. */
  async begin({ snapshot, setup = "", long = false }: BeginOptions = {}): Promise<Connection> {
    const free = await this.#allowance.take(long, this.#closing.signal);
    const connection =
      this.#reuse() ??
      (await this.#connect().catch((error) => {
        free();
        throw error;
      }));
    this.#seats.set(connection, free);
    try {
      const [{ pid, started, version, encoding }] = await connection.query<
        Backend & { version: number; encoding: string }
      >(
        `BEGIN ISOLATION LEVEL ${snapshot ? "REPEATABLE READ" : "READ COMMITTED"}; ${SETTINGS}; ${setup}; ${INTRODUCTION}`,
      );
      if (version < OLDEST_VERSION) {
        const message = `${this.address.label} is version ${version}. Onceflow needs ${OLDEST_VERSION} or later.`;
        throw new OnceflowError("usage", "POSTGRES_TOO_OLD", message);
      }
      this.#facts ??= { pooled: pid !== connection.greetedPid, encoding };
      connection.diagnose = this.#diagnoser({ pid, started });
      return connection;
    } catch (error) {
      this.abandon(connection);
      throw error;
    }
  }

  async commit(connection: Connection): Promise<void> {
    try {
      await connection.commit();
    } catch (error) {
      this.abandon(connection);
      throw error;
    }
    connection.diagnose = undefined;
    if (this.#closed) connection.close();
    else this.#allowance.keep(connection);
    this.#release(connection);
  }

  /** Rolls back by hanging up, which takes no time whatever state the connection is in. */
  abandon(connection: Connection): void {
    connection.close();
    this.#release(connection);
  }

  async transaction<T>(body: (connection: Connection) => Promise<T>, options?: BeginOptions): Promise<T> {
    const connection = await this.begin(options);
    const result = await body(connection).catch((error) => {
      this.abandon(connection);
      throw error;
    });
    await this.commit(connection);
    return result;
  }

  close(): void {
    this.#closed = true;
    this.#options.signal.removeEventListener("abort", this.#onAbort);
    this.#closing.abort(
      new OnceflowError("passing", "POSTGRES_CLOSED", `The link to ${this.address.label} was closed.`),
    );
    for (const connection of this.#all) this.abandon(connection);
    // Whatever ended this session may have broken those too.
    this.#allowance.closeIdle();
  }

  #release(connection: Connection): void {
    this.#all.delete(connection);
    this.#seats.get(connection)?.();
    this.#seats.delete(connection);
  }

  #reuse(): Connection | undefined {
    const connection = this.#closed ? undefined : this.#allowance.reuse();
    if (connection) this.#all.add(connection);
    return connection;
  }

  async #connect(): Promise<Connection> {
    return this.#open(new Connection(this.address)).catch(async (error) => {
      if (!offersNoTls(error) || !(await isTlsOptional(this.address))) throw error;
      return this.#open(new Connection(this.address, NO_TLS));
    });
  }

  async #open(connection: Connection): Promise<Connection> {
    this.#all.add(connection);
    if (this.#closed) connection.close();
    await connection.connect().catch((error) => {
      this.abandon(connection);
      throw error;
    });
    return connection;
  }

  #diagnoser(backend: Backend): () => Promise<Diagnosis> {
    let told: string | undefined;
    const tell = (code: string, message: string) => {
      if (message !== told) this.#options.notice?.(code, message);
      told = message;
    };
    return () => this.#allowance.probing(() => this.#probe(backend, tell));
  }

  async #probe({ pid, started }: Backend, tell: (code: string, message: string) => void): Promise<Diagnosis> {
    const { label } = this.address;
    let probe: Connection | undefined;
    try {
      probe = await this.#connect();
      const [activity] = await probe.query<{ waits: string | null; event: string | null; blockers: string }>(ACTIVITY, [
        pid,
        started,
      ]);
      if (!activity || activity.waits === "Client") return "lost";
      if (activity.blockers) {
        tell("POSTGRES_LOCK_WAIT", `Waiting for a lock in ${label}, which its process ${activity.blockers} holds.`);
      } else if (activity.event === "SyncRep") {
        tell("POSTGRES_STANDBY_WAIT", `Waiting for a synchronous standby of ${label} to confirm a commit.`);
      } else tell("POSTGRES_SLOW", `Waiting for a long statement in ${label}, in its process ${pid}.`);
      return "working";
    } catch (error) {
      return probe || serverError(error) ? "unknown" : "lost";
    } finally {
      if (probe) this.abandon(probe);
    }
  }
}
