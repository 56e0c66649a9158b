import type { Column } from "../../../data/batch.ts";
import { allocate, viewOf } from "../../../data/buffers.ts";
import { scaler } from "../../../data/scaled.ts";
import type { Lane } from "../format.ts";
import type { Entries } from "./levels.ts";
import { DECIMAL_BYTES, type Leaf } from "./schema.ts";

/** Lays out the values that are present in Parquet's plain encoding, but for a byte to each boolean. */
export type Plain = (column: Column, entries: Entries, refuse: (entry: number, reason: string) => void) => Lane;

/** The length from which a native copy repays the view that it needs. */
const LONG_COPY = 64;

/** `fill` writes the entries from `first` up to `end` at `at`, and gives where it ended. */
function laneOf(bytes: Uint8Array, { cuts }: Entries, fill: (first: number, end: number, at: number) => number): Lane {
  const ends = new Int32Array(cuts.length);
  for (let i = 1; i < cuts.length; i++) ends[i] = fill(cuts[i - 1], cuts[i], ends[i - 1]);
  return { bytes, cuts: ends };
}

/** A column of the kind `null` has no values. */
const fixed: Plain = ({ values = new Int32Array(0) }, entries) => {
  const { rows } = entries;
  const width = values.BYTES_PER_ELEMENT;
  const bytes = allocate(rows.length * width);
  if (entries.whole) {
    bytes.set(new Uint8Array(values.buffer, values.byteOffset, bytes.length));
    return { bytes, cuts: entries.cuts.map((cut) => cut * width) };
  }
  const [from, to] = [viewOf(values), viewOf(bytes)];
  return laneOf(bytes, entries, (first, end, at) => {
    for (let i = first; i < end; i++) {
      const start = rows[i] * width;
      if (start < 0) continue;
      if (width === 1) to.setUint8(at, from.getUint8(start));
      else to.setInt32(at, from.getInt32(start, true), true);
      if (width === 8) to.setInt32(at + 4, from.getInt32(start + 4, true), true);
      at += width;
    }
    return at;
  });
};

const variable: Plain = (column, entries) => {
  const { rows } = entries;
  const [values, offsets] = [column.values as Uint8Array, column.offsets as Int32Array];
  let size = 0;
  for (let i = 0; i < rows.length; i++) if (rows[i] >= 0) size += 4 + offsets[rows[i] + 1] - offsets[rows[i]];
  const bytes = allocate(size);
  const view = viewOf(bytes);
  return laneOf(bytes, entries, (first, end, at) => {
    for (let i = first; i < end; i++) {
      if (rows[i] < 0) continue;
      const start = offsets[rows[i]];
      const length = offsets[rows[i] + 1] - start;
      view.setInt32(at, length, true);
      at += 4;
      if (length >= LONG_COPY) bytes.set(values.subarray(start, start + length), at);
      else for (let k = 0; k < length; k++) bytes[at + k] = values[start + k];
      at += length;
    }
    return at;
  });
};

function decimal({ label, element: { precision = 0, scale = 0 } }: Leaf, round: boolean): Plain {
  const scaled = scaler(precision, scale, round);
  const words = new Int32Array(4);
  const has = `Field ${JSON.stringify(label)} has more than`;
  const another = "give another type with --decimals.";
  const reasons = {
    large: `${has} ${precision - scale} digits before the point. To store it, ${another}`,
    inexact: `${has} ${scale} digits after the point. Pass --round, or ${another}`,
  };
  return (column, entries, refuse) => {
    const { rows } = entries;
    const [values, offsets] = [column.values as Uint8Array, column.offsets as Int32Array];
    const bytes = allocate(rows.length * DECIMAL_BYTES);
    const view = viewOf(bytes);
    return laneOf(bytes, entries, (first, end, at) => {
      for (let i = first; i < end; i++) {
        if (rows[i] < 0) continue;
        const misfit = scaled(values, offsets[rows[i]], offsets[rows[i] + 1], words);
        if (misfit) refuse(i, reasons[misfit]);
        for (let word = 3; word >= 0; word--, at += 4) view.setInt32(at, words[word]);
      }
      return at;
    });
  };
}

export function plainOf(leaf: Leaf, round: boolean): Plain {
  if (leaf.element.converted_type === "DECIMAL") return decimal(leaf, round);
  return leaf.element.type === "BYTE_ARRAY" ? variable : fixed;
}
