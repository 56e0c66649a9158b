import type { Batch, Column } from "../batch.ts";
import type { Refusal } from "../errors.ts";
import type { Schema } from "../types.ts";
import type { CsvOptions } from "./csv/options.ts";
import type { JsonOptions } from "./json/options.ts";

/** The bits of `Keys.flags`. */
export const NO_KEY = 1;
export const TOMBSTONE = 2;

/** The keys of records, which lie in the same buffer as their values. */
export interface Keys {
  readonly starts: Uint32Array;
  readonly ends: Uint32Array;
  readonly flags: Uint8Array;
  /** The topic has other partitions, whose records have no order with these. */
  readonly partitioned: boolean;
}

/** Undecoded records that lie in one buffer. Record i is `bytes[starts[i]]` up to `bytes[ends[i]]`. */
export interface Records {
  readonly count: number;
  readonly bytes: Uint8Array;
  readonly starts: Uint32Array;
  readonly ends: Uint32Array;
  /** Each record's place in its partition, for people: a Kafka offset, a line number. */
  readonly positions: Float64Array;
  /** Records that the source itself refuses, such as a tombstone or one past the size limit, by rising row. */
  readonly refused?: readonly Refusal[];
  /** One column of `count` rows for each field of `Source.metadata`. */
  readonly metadata?: readonly Column[];
  /** Given to a `keyed` format by a source whose records have keys. Tombstones are then not refused. */
  readonly keys?: Keys;
  /** What the records' file says about all of them, for a format with a `container`. Plain data. */
  readonly header?: unknown;
}

/** How a file holds records that are not JSON. */
export type Container = { readonly kind: "csv"; readonly options: CsvOptions } | { readonly kind: "parquet" };

export interface Decoded {
  /** The good records. `origins` gives each row's index in the `Records`. Shares no memory with them. */
  readonly batch: Batch & { readonly origins: Uint32Array };
  /** Every other record, those that the source refused included, by rising row. */
  readonly refused: readonly Refusal[];
  /**
   * Set when the schema may grow and these records need it to: the whole schema that fits them.
   * The engine then drops what it has not committed and plans again.
   */
  readonly found?: Schema;
}

/** What a format was made from, so that a wrapper can read keys and envelopes in the same way. */
export interface Family {
  readonly encoding: "json" | "json-schema" | "avro" | "protobuf";
  readonly options: JsonOptions;
  make(schema: Schema, options: JsonOptions): Format;
}

/** Turns records into columns. A description: making one opens and compiles nothing. */
export interface Format<Row = unknown> {
  readonly schema: Schema;
  /** Tells the file source how to find the records and their `header`. */
  readonly container?: Container;
  /**
   * Runs in a worker. The batches hold the `wanted` fields only, which are given in schema order. It gives a
   * promise only when it must wait for something, such as its library or a schema from a registry.
   */
  decoder(wanted: readonly string[]): (records: Records) => Decoded | Promise<Decoded>;
  /** It wants `Records.keys`. */
  readonly keyed?: boolean;
  /** It gives a stream of changes, so the field `$change` is its own and not a record's. */
  readonly changes?: boolean;
  readonly family?: Family;
  /** Carries the row's type. Never set. */
  readonly row?: Row;
}
