/** The entries of `Column.gaps`. */
export const PRESENT = 0;
export const NULL = 1;
export const ABSENT = 2;

export type Values = Uint8Array | Int32Array | BigInt64Array | Float32Array | Float64Array;

/**
 * One field of many rows, as plain data that is never changed once made. Values and offsets are
 * laid out as in Arrow; gaps and booleans take a byte a row, and are packed on the way to Arrow.
 * - Fixed width: `values`, one a row.
 * - Text and bytes: `values` holds the bytes, and row i is `offsets[i]` up to `offsets[i + 1]`.
 * - List: `offsets` index the rows of `children[0]`.
 * - Record: `children`, one a field, each as long as the column.
 *
 * An array may be a view of a longer buffer. Offsets start at 0.
 */
export interface Column {
  /** `PRESENT`, `NULL` or `ABSENT` for each row. Left out when all are present. A gap still takes a slot. */
  readonly gaps?: Uint8Array;
  readonly values?: Values;
  readonly offsets?: Int32Array;
  readonly children?: readonly Column[];
}

/** Rows in columns, in the order of the schema of the edge that carries them. */
export interface Batch {
  readonly length: number;
  readonly columns: readonly Column[];
  /**
   * Each row's origin: the index of its record in the piece being processed. The engine keeps the
   * piece until it is committed, so this leads to the partition, position and raw bytes. Never
   * falls. Left out for rows that stem from no single record, such as a window's result.
   */
  readonly origins?: Uint32Array;
  /** Orders the rows of one origin while they are spread over workers. Set by the runtime. */
  readonly ranks?: Uint32Array;
  /** The watermark, in microseconds, just before each row. Set by `eventTime`. */
  readonly watermarks?: Float64Array;
}
