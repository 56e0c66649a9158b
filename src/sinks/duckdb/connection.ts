import {
  BLOB,
  blobValue,
  DOUBLE,
  type DuckDBAppender,
  type DuckDBConnection,
  type DuckDBType,
  type DuckDBValue,
  LIST,
  listValue,
  VARCHAR,
} from "@duckdb/node-api";
import { OnceflowError } from "../../data/errors.ts";
import { CATALOG } from "./sql.ts";

export type Cell = string | number | boolean | Uint8Array | null | undefined;

function cellOf(value: unknown): DuckDBValue {
  if (value instanceof Uint8Array) return blobValue(value);
  return value === undefined || value === null ? null : String(value);
}

/** All but bytes and numbers travel as text, which the statement casts. */
function parameterOf(value: unknown): [DuckDBValue, DuckDBType] {
  if (typeof value === "number") return [value, DOUBLE];
  if (!Array.isArray(value)) return [cellOf(value), value instanceof Uint8Array ? BLOB : VARCHAR];
  return [listValue(value.map(cellOf)), LIST(value.some((item) => item instanceof Uint8Array) ? BLOB : VARCHAR)];
}

/** One connection to a file. Its calls are made one after another, and throw `OnceflowError`s. */
export class Connection {
  readonly #raw: DuckDBConnection;
  readonly #classify: (error: unknown) => OnceflowError;
  readonly #closed: () => void;
  #running: Promise<unknown> = Promise.resolve();
  #closing: Promise<void> | undefined;

  constructor(raw: DuckDBConnection, classify: (error: unknown) => OnceflowError, closed: () => void) {
    this.#raw = raw;
    this.#classify = classify;
    this.#closed = closed;
  }

  /** Bytes come as `Uint8Array`s, and 64-bit integers as `bigint`s. */
  query<Row = Record<string, unknown>>(sql: string, values?: readonly unknown[]): Promise<Row[]> {
    return this.#call(async () => {
      const given = values?.map(parameterOf);
      const [cells, types] = [given?.map(([cell]) => cell), given?.map(([, type]) => type)];
      return (await this.#raw.runAndReadAll(sql, cells, types)).getRowObjectsJS() as Row[];
    });
  }

  typesOf(table: string): Promise<DuckDBType[]> {
    return this.#call(async () => (await this.#raw.run(`FROM ${table} LIMIT 0`)).columnTypes());
  }

  /** Lends an appender for a temporary table, or for one of the schema `onceflow`. */
  append(place: "temp" | "onceflow", table: string, fill: (appender: DuckDBAppender) => void): Promise<void> {
    return this.#call(async () => {
      const [schema, catalog] = place === "temp" ? ["main", "temp"] : [place, CATALOG];
      const appender = await this.#raw.createAppender(table, schema, catalog);
      try {
        fill(appender);
        appender.flushSync();
      } finally {
        // Or what failed would be written when the appender is collected.
        appender.clear();
        appender.closeSync();
      }
    });
  }

  /** For the ledger's tables, whose rows are objects already. */
  appendRows(place: "temp" | "onceflow", table: string, fill: (add: (row: readonly Cell[]) => void) => void) {
    return this.append(place, table, (appender) =>
      fill((row) => {
        for (const cell of row) {
          if (typeof cell === "string") appender.appendVarchar(cell);
          else if (typeof cell === "number") appender.appendDouble(cell);
          else if (typeof cell === "boolean") appender.appendBoolean(cell);
          else if (cell) appender.appendBlob(cell);
          else appender.appendNull();
        }
        appender.endRow();
      }),
    );
  }

  /** Adds rows to a table of the schema `onceflow`. */
  async insert(table: string, rows: readonly (readonly Cell[])[]): Promise<void> {
    if (rows.length > 0) await this.appendRows("onceflow", table, (add) => rows.forEach(add));
  }

  /** Interrupts what runs, rolls back, and drops the temporary tables. Never rejects. */
  close(): Promise<void> {
    this.#closing ??= (async () => {
      // An interrupt is lost if its statement has yet to start.
      const timer = setInterval(() => this.#raw.interrupt(), 20);
      await this.#running.catch(() => undefined);
      clearInterval(timer);
      this.#raw.disconnectSync();
      this.#closed();
    })();
    return this.#closing;
  }

  async #call<T>(work: () => Promise<T>): Promise<T> {
    if (this.#closing) throw ended();
    const running = work();
    this.#running = running;
    return running.catch((error) => Promise.reject(this.#classify(error)));
  }
}

export function ended(): OnceflowError {
  return new OnceflowError("passing", "DUCKDB_ENDED", "The transaction in DuckDB was ended, as by another copy.");
}
