import type { Socket } from "node:net";
import pg from "pg";
import copyStreams from "pg-copy-streams";
import { CHECK_ADDRESS, OnceflowError } from "../../data/errors.ts";
import { secretVariable } from "../secret.ts";
import type { Address } from "./address.ts";
import { connectError, statementError } from "./errors.ts";
import { tlsOf } from "./tls.ts";

/**
 * Why a connection is silent, as seen from another.
 * - `working`: its backend is running the statement or waiting for a lock.
 * - `lost`: its backend is gone or waits for us, or the server cannot be reached.
 * - `unknown`: the server answers, but has no connection to spare for the question.
 */
export type Diagnosis = "working" | "lost" | "unknown";

/** A binary COPY in progress. Await each call before the next. */
export interface CopyIn {
  /** Resolves once the bytes have left the process, so that their buffer may be freed. */
  write(bytes: Uint8Array): Promise<void>;
  end(): Promise<void>;
}

const TICKS_PER_DEADLINE = 4;
/** The link is given up once these add up to 1. One `lost` may be an answer that was just on its way. */
const DOUBT: Readonly<Record<Diagnosis, number>> = { working: 0, lost: 1 / 2, unknown: 1 / 32 };
/** A large write goes out in slices, so that a slow link shows progress. */
const SLICE_BYTES = 1024 * 1024;
const COPY_HEADER = Buffer.from("PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0", "latin1");
const COPY_TRAILER = Buffer.from([0xff, 0xff]);

/** One socket, on which no wait is endless and every error is an `OnceflowError`. */
export class Connection {
  /** Asked when the server is silent. Without it, silence for the address's deadline ends the connection. */
  diagnose: (() => Promise<Diagnosis>) | undefined;
  readonly #address: Address;
  readonly #client: pg.Client;
  readonly #waiting = new Set<(error: OnceflowError) => void>();
  #failure: OnceflowError | undefined;
  #connected = false;

  /** Opens nothing until `connect`. */
  constructor(address: Address, tls = tlsOf(address)) {
    this.#address = address;
    try {
      this.#client = new pg.Client({
        connectionString: address.url,
        ...tls,
        fallback_application_name: "onceflow",
        keepAlive: true,
        keepAliveInitialDelayMillis: 60_000,
      });
      // A password given beside a URL is overwritten by the URL's empty one. Only null makes pg look in ~/.pgpass.
      this.#client.password ||= secretVariable("PGPASSWORD") ?? this.#client.password;
    } catch (cause) {
      if (cause instanceof OnceflowError) throw cause;
      const { message } = connectError(address, cause);
      throw new OnceflowError("usage", "POSTGRES_BAD_URL", message);
    }
    this.#client.on("error", (cause) => this.close(this.#sorted(cause)));
  }

  get closed(): boolean {
    return this.#failure !== undefined;
  }

  /** The process id that the other end gave at login. A pooler makes one up. */
  get greetedPid(): number {
    return (this.#client as unknown as { processID: number }).processID;
  }

  get #socket(): Socket {
    return this.#client.connection.stream as Socket;
  }

  async connect(): Promise<void> {
    try {
      await this.#wait(() => this.#client.connect());
      this.#connected = true;
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** The rows of the last statement. With no values, `sql` may hold several. */
  async query<Row>(sql: string, values?: readonly unknown[]): Promise<Row[]> {
    return [await this.#wait(() => this.#client.query(sql, values as unknown[]))].flat().at(-1)?.rows as Row[];
  }

  /** The columns that a statement gives. The server refuses more than one statement here. */
  async describe(text: string): Promise<pg.FieldDef[]> {
    return (await this.#wait(() => this.#client.query({ text, queryMode: "extended" } as pg.QueryConfig))).fields;
  }

  /** The bytes of a `COPY … TO STDOUT`. The server waits while they are not taken. Who leaves early must `close`. */
  async *copyOut(sql: string): AsyncGenerator<Uint8Array, void> {
    if (this.#failure) throw this.#failure;
    const stream = this.#client.query(copyStreams.to(sql));
    // The stream reports an error as an event alone, and must not be read afterwards.
    stream.on("error", () => stream.destroy());
    const chunks = stream[Symbol.asyncIterator]();
    for (;;) {
      const { done, value } = await this.#wait(() => chunks.next());
      if (done) return;
      yield value;
    }
  }

  /** Anything but a plain confirmation is doubt, and so a passing error. */
  async commit(): Promise<void> {
    const warnings: string[] = [];
    const listen = (notice: { code?: string; message?: string }) => {
      if (notice.code !== "00000") warnings.push(notice.message ?? "");
    };
    this.#client.on("notice", listen);
    const { command } = await this.#wait(() => this.#client.query("COMMIT")).finally(() =>
      this.#client.off("notice", listen),
    );
    if (command === "COMMIT" && warnings.length === 0) return;
    const answer = warnings.length > 0 ? `the warning "${warnings[0]}"` : command;
    throw new OnceflowError(
      "passing",
      "POSTGRES_COMMIT_IN_DOUBT",
      `${this.#address.label} answered COMMIT with ${answer}.`,
    );
  }

  /** `sql` ends in a `COPY … FROM STDIN (FORMAT binary)`, and none of its statements returns rows. */
  copy(sql: string): CopyIn {
    const stream = this.#client.query(copyStreams.from(sql));
    let failure: unknown;
    let pending: ((error?: unknown) => void) | undefined;
    // The stream reports the server's error as an event alone, and must not be written to afterwards.
    stream.on("error", (error) => {
      failure ??= error;
      pending?.(error);
    });
    const step = (start: (done: (error?: unknown) => void) => void) =>
      this.#wait(
        () =>
          new Promise<void>((resolve, reject) => {
            pending = (error) => (error ? reject(error) : resolve());
            if (failure) reject(failure);
            else start(pending);
          }),
      );
    let started = false;
    const write = async (bytes: Uint8Array) => {
      if (!started) await step((done) => stream.write(COPY_HEADER, done));
      started = true;
      for (let at = 0; at < bytes.length; at += SLICE_BYTES) {
        await step((done) => stream.write(bytes.subarray(at, at + SLICE_BYTES), done));
      }
      // The stream does not wait for a short write that the socket has queued.
      if (this.#socket.writableLength > 0) await step((done) => this.#socket.write("", done));
    };
    return { write, end: () => write(COPY_TRAILER).then(() => step((done) => stream.end(done))) };
  }

  /** Ends the connection at once, and with it any transaction. Pending and later calls reject with `reason`. */
  close(reason?: OnceflowError): void {
    if (this.#failure) return;
    this.#failure =
      reason ?? new OnceflowError("passing", "POSTGRES_CLOSED", `The link to ${this.#address.label} was closed.`);
    for (const reject of this.#waiting) reject(this.#failure);
    // The goodbye keeps the server's log clean. Its answer is not worth a wait that could be endless.
    if (this.#connected) this.#client.end(() => {});
    this.#socket.destroy();
  }

  #sorted(cause: unknown): OnceflowError {
    return (this.#connected ? statementError : connectError)(this.#address, cause);
  }

  #wait<T>(start: () => Promise<T>): Promise<T> {
    if (this.#failure) return Promise.reject(this.#failure);
    const { promise, resolve, reject } = deferred<T>();
    const stop = this.#watch();
    this.#waiting.add(reject);
    start().then(resolve, (cause) => reject(this.#sorted(cause)));
    return promise.finally(() => {
      stop();
      this.#waiting.delete(reject);
    });
  }

  /** Counts ticks and not time, so that a process that was itself held up does not blame the server. */
  #watch(): () => void {
    const { label, deadline } = this.#address;
    let read = this.#socket.bytesRead;
    let quiet = 0;
    let doubt = 0;
    let state: "watching" | "asking" | "over" = "watching";
    const giveUp = (what: string) => this.close(new OnceflowError("passing", "POSTGRES_SILENT", what));
    const timer = setInterval(async () => {
      if (this.#socket.bytesRead !== read) [read, quiet, doubt] = [this.#socket.bytesRead, 0, 0];
      else quiet++;
      if (!this.diagnose && quiet >= TICKS_PER_DEADLINE) {
        giveUp(`${label} did not answer in ${deadline / 1000} s (connect_timeout in its URL). ${CHECK_ADDRESS}`);
      }
      if (!this.diagnose || state !== "watching" || quiet < TICKS_PER_DEADLINE / 2) return;
      state = "asking";
      const diagnosis = await this.diagnose();
      if (state !== "asking") return;
      state = "watching";
      quiet = 0;
      doubt = diagnosis === "working" ? 0 : doubt + DOUBT[diagnosis];
      if (doubt >= 1) giveUp(`The link to ${label} went silent, and the server shows no work on it.`);
    }, deadline / TICKS_PER_DEADLINE);
    return () => {
      state = "over";
      clearInterval(timer);
    };
  }
}

export function deferred<T>(): { promise: Promise<T>; resolve(value: T): void; reject(error: unknown): void } {
  let resolve!: (value: T) => void;
  let reject!: (error: unknown) => void;
  const promise = new Promise<T>((...settle) => {
    [resolve, reject] = settle;
  });
  return { promise, resolve, reject };
}
