import type { Refusal } from "../../data/errors.ts";

/** One decided row. All of it is the same on every replay. */
export interface Change<Row = Record<string, unknown>> {
  /** A UUID that no other row ever gets, in any pipeline or shard, or after a reset. */
  readonly key: string;
  /** Higher than that of every earlier row of this target and shard, also after a reset. A safe integer. */
  readonly version: number;
  /** `upsert` sets the fields that the row has. A `delete` has the key's fields, and a `truncate` none. */
  readonly op: "insert" | "upsert" | "delete" | "truncate";
  /** If the target has a `key`: the values of those fields as a JSON array, such as `[7,"de"]`. Not for a truncate. */
  readonly id: string | undefined;
  /** The values, as user functions see them. */
  readonly row: Row;
  /** The row as a JSON object, with every digit of its numbers. */
  readonly json: string;
}

export interface WriteContext<Client = undefined> {
  /** What `connect` gave. No other call uses it meanwhile. */
  readonly client: Client;
  /** The name of the target. */
  readonly table: string;
  /** Aborted when the call's time is up, or the run has given it up. */
  readonly signal: AbortSignal;
}

export interface IdempotentTable {
  /** The fields that identify a row. With them the target takes a stream of changes, and keeps each key's order. */
  readonly key?: readonly string[];
}

export interface IdempotentSinkOptions<Row = Record<string, unknown>, Client = undefined> extends IdempotentTable {
  /**
   * Stores the changes durably, in order, and ignores those that it has stored before. It may give the ones that it
   * refuses, by their index, which become dead letters. After a passing error it is called again with all of them.
   */
  write(
    changes: readonly Change<Row>[],
    context: WriteContext<Client>,
    // biome-ignore lint/suspicious/noConfusingVoidType: a function with no return statement must fit.
  ): void | readonly Refusal[] | Promise<void | readonly Refusal[]>;
  /** Makes a client: one for each call in flight, and a new one after an error that is not the row's. */
  connect?(signal: AbortSignal): Client | Promise<Client>;
  /** Nothing correct depends on it. */
  close?(client: Client): unknown;
  /**
   * Says what an error from `write` or `connect` is. With `refused`, the call is halved until one row is to blame.
   * By default an `OnceflowError` has its own kind, a failure of the network is passing, and all else is fatal.
   */
  classify?(error: unknown): "refused" | "passing" | "fatal" | undefined;
  /** With the name, it names the target in the ledger and in messages. Default: `plugin`. */
  readonly kind?: string;
  /** The target's name, unless `table` gives another. It holds no secret. Default: `rows`. */
  readonly name?: string;
  /** Where the rows go, such as a URL. A run with another stops. Only a short hash is kept, without any login. */
  readonly address?: string;
  /** The most rows in a call. Default: 500. */
  readonly maxRows?: number;
  /** The most bytes of JSON in a call, unless one row has more. Default: 1 MiB. */
  readonly maxBytes?: number;
  /** How long a call may take, in milliseconds, before it counts as a passing error. Default: 30,000. */
  readonly timeout?: number;
  /** The most calls in flight. With more than 1, only the changes of one key keep their order. Default: 1. */
  readonly concurrency?: number;
}

export type Plugin = IdempotentSinkOptions<unknown, unknown> &
  Required<Pick<IdempotentSinkOptions, "kind" | "maxRows" | "maxBytes" | "timeout" | "concurrency">>;

/** The options of a `to` step. */
export interface PluginTable {
  readonly plugin: Plugin;
}
