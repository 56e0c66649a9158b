import type { Batch, Column } from "../batch.ts";
import type { Refusal } from "../errors.ts";
import type { Schema } from "../types.ts";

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
}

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

/** Turns records into columns. A description: making one opens and compiles nothing. */
export interface Format<Row = unknown> {
  readonly schema: Schema;
  /**
   * Runs in a worker. The batches hold the `wanted` fields only, which are given in schema order. It gives a
   * promise only when it must wait for something, such as its library or a schema from a registry.
   */
  decoder(wanted: readonly string[]): (records: Records) => Decoded | Promise<Decoded>;
  /** Carries the row's type. Never set. */
  readonly row?: Row;
}
