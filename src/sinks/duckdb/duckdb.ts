import { resolve } from "node:path";
import { badOption, OnceflowError } from "../../data/errors.ts";
import type { Sink, Target } from "../sink.ts";
import { type TableOptions, tableTarget } from "../sql/options.ts";
import type { Chunk, Recipe } from "./encoder/recipe.ts";

export interface DuckDbOptions {
  /** The most bytes that DuckDB may use. By default it starts at 256 MiB, and doubles whenever that is too little. */
  readonly memoryLimit?: number;
  /** Default: one for each core. */
  readonly threads?: number;
}

export type DuckDbTableOptions = Omit<TableOptions, "waitForParents">;

export interface DuckDb {
  /** For the option `ledger` of a run. */
  readonly sink: Sink;
  /** A table to write to, such as `orders` or `sales.orders`. It is created if it does not exist. */
  table(name: string, options?: DuckDbTableOptions): Target<TableOptions>;
}

/** Loads a module that imports DuckDB's library, which is optional. */
export function withLibrary<T>(load: () => Promise<T>): Promise<T> {
  return load().catch((cause) => {
    if (!/MODULE_NOT_FOUND|DLOPEN_FAILED/.test(cause?.code) && !/duckdb/i.test(cause?.message)) throw cause;
    const what = "Writing to DuckDB needs the optional package @duckdb/node-api, which could not be loaded.";
    throw new OnceflowError("usage", "DUCKDB_MISSING", `${what} Run "npm install @duckdb/node-api".`, { cause });
  });
}

/** A DuckDB database file, whose tables commit together. It is created if it does not exist. */
export function duckdb(path: string | undefined, settings: DuckDbOptions = {}): DuckDb {
  for (const [name, value] of Object.entries(settings)) {
    if (name !== "memoryLimit" && name !== "threads") throw badOption(`DuckDB has no option ${name}.`);
    if (value !== undefined && !(Number.isSafeInteger(value) && value > 0))
      throw badOption(`DuckDB's ${name} must be a whole number above 0.`);
  }
  const sink: Sink<Chunk, Recipe> = {
    kind: "duckdb",
    embedded: true,
    key: path ? resolve(path) : "",
    connect: async (context) => (await withLibrary(() => import("./session.ts"))).openSession(path, settings, context),
    encoder: async (input, recipe) => (await import("./encoder/encoder.ts")).encoderOf(input.schema, recipe),
  };
  return {
    sink,
    table(name, options: TableOptions = {}) {
      if (options.waitForParents)
        throw badOption(`Table ${name}: changes cannot wait for their parents in DuckDB. Leave out waitForParents.`);
      return tableTarget(sink, name, options);
    },
  };
}
