import type { Column } from "../../../data/batch.ts";
import type { Field } from "../../../data/types.ts";
import { mayLack } from "./schema.ts";

/** What a column of the file has for some rows: one entry a row, or below a list one for each item or lack of items. */
export interface Entries {
  /** Each entry's row in the column at hand, or -1 if something above it is null or empty. */
  readonly rows: Int32Array;
  /** They are all of the column's rows, in its order. */
  readonly whole?: boolean;
  /** Definition levels, if anything so far may be missing. */
  readonly defined?: Uint8Array;
  /** Repetition levels, below a list. */
  readonly repeated?: Uint8Array;
  /** The number of entries before each cut. */
  readonly cuts: Int32Array;
}

/** Goes past a field that may be null. */
function present(entries: Entries, { gaps }: Column): Entries {
  const count = entries.rows.length;
  if (!gaps && !entries.defined) return { ...entries, defined: new Uint8Array(count).fill(1) };
  const rows = entries.rows.slice();
  const defined = entries.defined?.slice() ?? new Uint8Array(count);
  for (let i = 0; i < count; i++) {
    if (rows[i] < 0) continue;
    if (gaps?.[rows[i]]) rows[i] = -1;
    else defined[i]++;
  }
  return { ...entries, rows, defined, whole: entries.whole && !gaps };
}

/** Goes into the items of a list that has `depth - 1` lists above it. */
function items(outer: Entries, offsets: Int32Array, depth: number): Entries {
  const lengthOf = (row: number) => (row < 0 ? 0 : offsets[row + 1] - offsets[row]);
  const starts = new Int32Array(outer.rows.length + 1);
  for (let i = 0; i < outer.rows.length; i++) starts[i + 1] = starts[i] + Math.max(1, lengthOf(outer.rows[i]));
  const count = starts[outer.rows.length];
  const rows = new Int32Array(count).fill(-1);
  const defined = new Uint8Array(count);
  const repeated = new Uint8Array(count).fill(depth);
  for (let i = 0; i < outer.rows.length; i++) {
    const row = outer.rows[i];
    const level = outer.defined?.[i] ?? 0;
    repeated[starts[i]] = outer.repeated?.[i] ?? 0;
    defined[starts[i]] = level;
    for (let item = 0, length = lengthOf(row); item < length; item++) {
      rows[starts[i] + item] = offsets[row] + item;
      defined[starts[i] + item] = level + 1;
    }
  }
  return { rows, defined, repeated, cuts: outer.cuts.map((cut) => starts[cut]) };
}

/** Gives each leaf below a field, depth first. */
export function* leavesOf(field: Field, column: Column, above: Entries, lists = 0): Iterable<[Column, Entries]> {
  const entries = mayLack(field) ? present(above, column) : above;
  const { type } = field;
  const children = column.children as Column[];
  if (type.kind === "list") {
    yield* leavesOf(type.item, children[0], items(entries, column.offsets as Int32Array, lists + 1), lists + 1);
  } else if (type.kind === "record") {
    for (const [i, child] of type.fields.entries()) yield* leavesOf(child, children[i], entries, lists);
  } else yield [column, entries];
}

/** Which of the rows that the walk began with an entry belongs to. */
export function ownersOf({ rows, repeated }: Entries): Int32Array {
  let owner = -1;
  return rows.map((_, entry) => (repeated?.[entry] ? owner : ++owner));
}
