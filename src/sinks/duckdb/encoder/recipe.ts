import type { ValueOptions } from "../../../data/types.ts";
import type { Admission } from "../../sql/admission.ts";
import type { ColumnType, Extent } from "../types.ts";

/** What an input's encoder needs to know of its table. */
export interface Recipe extends Admission {
  /** Rows say of a column that is `flagged` whether its field is absent, since that means something other than NULL. */
  readonly columns: readonly { readonly field: number; readonly type: ColumnType; readonly flagged: boolean }[];
  readonly options: ValueOptions;
}

/** A part of a chunk's bytes. */
export type Span = readonly [at: number, length: number];

/** Values as one of DuckDB's vectors holds them. */
export interface Vector {
  readonly length: number;
  /** A bit for each value. Left out if none is null. */
  readonly validity?: Span;
  /** Left out for a struct. */
  readonly data?: Span;
  /** The texts that are too long to lie in `data`, which then holds offsets into this where it should hold pointers. */
  readonly heap?: Span;
  /** A struct's members, or the items of a list. */
  readonly children?: readonly Vector[];
}

/** The shadow's columns are the kind of change if the input has that, the recipe's columns, and then their flags. */
export interface Chunk {
  readonly bytes: Uint8Array;
  readonly rows: number;
  /** The shadow's vectors for each `VECTOR_ROWS` rows. */
  readonly slices: readonly (readonly Vector[])[];
  /** For each of the recipe's columns, how many rows are flagged as lacking its field. */
  readonly absent: readonly number[];
  /** For each of them that grows. */
  readonly extents: readonly (Extent | undefined)[];
  readonly deletes: number;
  /** The rows that are truncates. */
  readonly truncates: readonly number[];
}

export const VECTOR_ROWS = 2048;
/** A text takes four words: its length, and then its bytes if they fit, or else the first four and a pointer. */
export const TEXT_WORDS = 4;
export const INLINE_BYTES = 12;
