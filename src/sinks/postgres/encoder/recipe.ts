import type { ValueOptions } from "../../../data/types.ts";
import type { Admission } from "../../sql/admission.ts";
import type { ColumnType } from "../types.ts";

/** What an input's encoder needs to know of its table. Fields are given by their index in the input's schema. */
export interface Recipe extends Admission {
  /** The shadow's columns. One that is `flagged` has a default, so rows must say whether its field is absent. */
  readonly columns: readonly { readonly field: number; readonly type: ColumnType; readonly flagged: boolean }[];
  /** Columns of jsonb are written as its binary form, and not as plain text. */
  readonly binaryJsonb: boolean;
  /** The fields of NOT NULL columns, and whether a default stands in for one that is absent. */
  readonly required: readonly { readonly field: number; readonly defaulted: boolean }[];
  readonly options: ValueOptions;
  /** The database takes each byte for a character. */
  readonly countsBytes: boolean;
}

/**
 * Rows of a binary COPY: in each its kind of change if the input has that, the masks of its absent fields, and then
 * the recipe's columns.
 */
export interface Chunk {
  readonly bytes: Uint8Array;
  /** Where each row starts, and where the last one ends. */
  readonly offsets: Uint32Array;
  /** No row has more bytes. */
  readonly longest: number;
  /** For each flagged column, the number of rows that lack its field. Deletes and truncates do not count. */
  readonly absent: readonly number[];
  readonly deletes: number;
  readonly truncates: number;
  /** Some row may leave a NOT NULL column without a value. */
  readonly lacking: boolean;
}

/** A chunk, and the ordinal of its first row. */
export interface Numbered {
  readonly chunk: Chunk;
  readonly first: number;
  /** Set once rows have been dropped: how far each one's ordinal is from `first`. */
  readonly places?: Uint32Array;
}

export const FLAGS_PER_MASK = 30;

/** An ordinal and its length. A chunk's buffer has this much to spare for each row. */
export const ORDINAL_BYTES = 8;
/** A row begins with the count of its fields. */
export const COUNT_BYTES = 2;

/** Gives each row its ordinal as a first field, in place. Only the main thread knows the ordinals. */
export function numberRows({ chunk, first, places }: Numbered): Chunk {
  const { offsets } = chunk;
  const rows = offsets.length - 1;
  const bytes = new Uint8Array(chunk.bytes.buffer, 0, offsets[rows] + rows * ORDINAL_BYTES);
  const view = new DataView(bytes.buffer);
  const fields = view.getInt16(0) + 1;
  for (let row = rows - 1; row >= 0; row--) {
    const start = offsets[row] + row * ORDINAL_BYTES;
    bytes.copyWithin(start + COUNT_BYTES + ORDINAL_BYTES, offsets[row] + COUNT_BYTES, offsets[row + 1]);
    view.setInt16(start, fields);
    view.setInt32(start + COUNT_BYTES, 4);
    view.setInt32(start + COUNT_BYTES + 4, first + (places ? places[row] : row));
    offsets[row + 1] += (row + 1) * ORDINAL_BYTES;
  }
  return { ...chunk, bytes };
}
