import type { Sink, Target } from "../sink.ts";
import { type TableOptions, tableTarget } from "../sql/options.ts";
import type { Chunk, Recipe } from "./encoder/recipe.ts";

export type { TableOptions };

export interface Postgres {
  readonly sink: Sink;
  /** A table to write to, such as `orders`, `sales.orders` or `"Order"`. It is created if it does not exist. */
  table(name: string, options?: TableOptions): Target<TableOptions>;
}

/** A PostgreSQL database, whose tables commit together. A missing URL is reported when the run starts. */
export function postgres(url: string | undefined): Postgres {
  const sink: Sink<Chunk, Recipe> = {
    kind: "postgres",
    key: url ?? "",
    shardable: true,
    connect: async (context) => (await import("./session.ts")).openSession(url, context),
    encoder: async (input, recipe) => (await import("./encoder/encoder.ts")).encoderOf(input.schema, recipe),
  };
  return {
    sink,
    table: (name, options = {}) => tableTarget(sink, name, options),
  };
}
