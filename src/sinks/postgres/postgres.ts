import { OnceflowError } from "../../data/errors.ts";
import type { ValueOptions } from "../../data/types.ts";
import type { Sink, Target } from "../sink.ts";
import type { Chunk, Recipe } from "./encoder/recipe.ts";

export interface TableOptions extends ValueOptions {
  /**
   * What to do with a field that has no column in a table of your own. The default, `refuse`, makes a dead
   * letter of each row that has it. A table that Onceflow created always gains the column.
   */
  readonly newFields?: "refuse" | "add" | "ignore";
}

export interface Postgres {
  /** A table to append to, such as `orders`, `sales.orders` or `"Order"`. It is created if it does not exist. */
  table(name: string, options?: TableOptions): Target<TableOptions>;
}

/** A PostgreSQL database, whose tables commit together. A missing URL is reported when the run starts. */
export function postgres(url: string | undefined): Postgres {
  const sink: Sink<Chunk, Recipe> = {
    kind: "postgres",
    key: url ?? "",
    connect: async (context) => (await import("./session.ts")).openSession(url, context),
    encoder: async (input, recipe) => (await import("./encoder/encoder.ts")).encoderOf(input.schema, recipe),
  };
  return {
    table(name, options = {}) {
      if (![undefined, "refuse", "add", "ignore"].includes(options.newFields)) {
        throw new OnceflowError(
          "usage",
          "BAD_OPTION",
          `newFields of table ${name} must be "refuse", "add" or "ignore".`,
        );
      }
      return { sink, name, options };
    },
  };
}
