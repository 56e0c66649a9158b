import type { Records } from "../data/formats/format.ts";
import type { Piece } from "./source.ts";

/** The detail of a piece that `packRecords` made. */
export interface Packed {
  readonly first: number;
  readonly ends: Uint32Array;
}

/** Makes a piece of records, such as JSON texts. Their positions count up from `first`. */
export function packRecords(records: readonly (string | Uint8Array)[], first: number): Piece<Packed> {
  let end = 0;
  const ends = Uint32Array.from(records, (record) => {
    end += Buffer.byteLength(record);
    return end;
  });
  // A buffer of its own, since all of it is transferred.
  const bytes = new Uint8Array(end);
  const text = Buffer.from(bytes.buffer);
  for (const [i, record] of records.entries()) {
    if (typeof record === "string") text.write(record, ends[i - 1] ?? 0);
    else bytes.set(record, ends[i - 1] ?? 0);
  }
  return { bytes, detail: { first, ends } };
}

/** What `Source.unpacker` gives for the pieces of `packRecords`. */
export function unpackRecords({ bytes, detail: { first, ends } }: Piece<Packed>): Records[] {
  const starts = ends.map((_, i) => ends[i - 1] ?? 0);
  return [{ count: ends.length, bytes, starts, ends, positions: Float64Array.from(ends, (_, i) => first + i) }];
}
