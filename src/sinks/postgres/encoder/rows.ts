import type { Column } from "../../../data/batch.ts";
import { allocate, viewOf } from "../../../data/buffers.ts";
import { wordsOf } from "../../sql/conversion.ts";
import { ORDINAL_BYTES } from "./recipe.ts";

/** The bytes of a value on the wire. Those of width 2 come from 32-bit words. Binary jsonb is text after the byte 1. */
export type Width = 1 | 2 | 4 | 8 | "variable" | "jsonb";

/** What every value takes, whatever its text. */
const fixedBytes = (width: Width) => (width === "variable" ? 0 : width === "jsonb" ? 1 : width);

export interface Written {
  readonly bytes: Uint8Array;
  /** Where each row starts, and where the last one ends. */
  readonly offsets: Uint32Array;
  /** The bytes of the longest row. */
  readonly longest: number;
}

/** Writes some columns of each row at its cursor, and moves that on. */
type Pass = (
  columns: readonly Column[],
  length: number,
  bytes: Uint8Array,
  view: DataView,
  cursors: Uint32Array,
) => void;

/** A longer function would not be optimized. */
const COLUMNS_PER_PASS = 16;
/** The length from which a native copy repays the view that it needs. */
const LONG_COPY = 128;

function declarations(width: Width, i: number): string {
  const values = `columns[${i}].values`;
  const gaps = `const gaps${i} = columns[${i}].gaps;`;
  if (typeof width === "string") {
    return `${gaps} const bytes${i} = ${values}, view${i} = viewOf(bytes${i}), offsets${i} = columns[${i}].offsets;`;
  }
  return `${gaps} const values${i} = ${width === 1 ? values : `wordsOf(${values})`};`;
}

function statements(width: Width, i: number): string {
  const fixed = (store: string) => `view.setInt32(at, ${width}); ${store}; at += ${4 + (width as number)};`;
  switch (width) {
    case 1:
      return fixed(`view.setUint8(at + 4, values${i}[row])`);
    case 2:
      return fixed(`view.setInt16(at + 4, values${i}[row])`);
    case 4:
      return fixed(`view.setInt32(at + 4, values${i}[row])`);
    case 8:
      return fixed(`view.setInt32(at + 4, values${i}[2 * row + 1]); view.setInt32(at + 8, values${i}[2 * row])`);
    case "variable":
    case "jsonb":
      // The last word overlaps the one before it, which saves a loop over the odd bytes.
      return `const from = offsets${i}[row], size = offsets${i}[row + 1] - from;
        view.setInt32(at, size + ${fixedBytes(width)});
        at += 4;
        ${width === "jsonb" ? "view.setUint8(at++, 1);" : ""}
        if (size < 4) for (let k = 0; k < size; k++) view.setUint8(at + k, view${i}.getUint8(from + k));
        else if (size < ${LONG_COPY}) {
          for (let k = 0; k < size - 4; k += 4) view.setInt32(at + k, view${i}.getInt32(from + k, true), true);
          view.setInt32(at + size - 4, view${i}.getInt32(from + size - 4, true), true);
        } else bytes.set(bytes${i}.subarray(from, from + size), at);
        at += size;`;
  }
}

/** The code is made of widths and indexes alone: no name or value of a user's reaches it. */
function compile(widths: readonly Width[], first: number, prologue: string): Pass {
  const write = (width: Width, i: number) =>
    `if (gaps${i} !== undefined && gaps${i}[row] !== 0) { view.setInt32(at, -1); at += 4; } else { ${statements(width, i)} }`;
  const source = `return (columns, length, bytes, view, cursors) => {
    ${widths.map((width, i) => declarations(width, first + i)).join("\n")}
    for (let row = 0; row < length; row++) {
      let at = cursors[row] | 0;
      ${prologue}
      ${widths.map((width, i) => write(width, first + i)).join("\n")}
      cursors[row] = at;
    }
  };`;
  return new Function("viewOf", "wordsOf", source)(viewOf, wordsOf);
}

/** Adds what a column's values take to each row's size, beyond the bytes that all rows have in common. */
function measure({ gaps, offsets }: Column, width: Width, length: number, sizes: Int32Array): void {
  const fixed = fixedBytes(width);
  if (gaps && fixed > 0) for (let row = 0; row < length; row++) if (gaps[row] !== 0) sizes[row] -= fixed;
  if (typeof width === "number") return;
  const from = offsets as Int32Array;
  if (!gaps) for (let row = 0; row < length; row++) sizes[row] += from[row + 1] - from[row];
  else for (let row = 0; row < length; row++) if (gaps[row] === 0) sizes[row] += from[row + 1] - from[row];
}

/**
 * Makes the function that writes columns as rows, each value after its length and a gap as -1. If `tuples`, a row
 * starts as COPY wants it, with a count of fields, and the buffer has room for ordinals. An array's elements have neither.
 */
export function rowWriter(
  widths: readonly Width[],
  tuples: boolean,
): (columns: readonly Column[], length: number) => Written {
  const prologue = `view.setInt16(at, ${widths.length}); at += 2;`;
  const common = widths.reduce<number>((sum, width) => sum + 4 + fixedBytes(width), tuples ? 2 : 0);
  const passes: Pass[] = [];
  for (let first = 0; first === 0 || first < widths.length; first += COLUMNS_PER_PASS) {
    passes.push(compile(widths.slice(first, first + COLUMNS_PER_PASS), first, tuples && first === 0 ? prologue : ""));
  }
  return (columns, length) => {
    const sizes = new Int32Array(length);
    for (let i = 0; i < widths.length; i++) measure(columns[i], widths[i], length, sizes);
    const offsets = new Uint32Array(length + 1);
    const cursors = new Uint32Array(sizes.buffer);
    let size = 0;
    let longest = 0;
    for (let row = 0; row < length; row++) {
      const start = size;
      size += common + sizes[row];
      if (size - start > longest) longest = size - start;
      offsets[row + 1] = size;
      cursors[row] = start;
    }
    const bytes = allocate(size + (tuples ? length * ORDINAL_BYTES : 0)).subarray(0, size);
    const view = viewOf(bytes);
    for (const pass of passes) pass(columns, length, bytes, view, cursors);
    return { bytes, offsets, longest };
  };
}
