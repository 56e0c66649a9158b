import { toIso } from "../data/time.ts";
import type { Schema } from "../data/types.ts";
import { rowsOf } from "../data/values.ts";
import type { ColumnWriter } from "../data/writer.ts";
import { decodeAll } from "../state/decode.ts";
import { NONE, type Table } from "../state/table.ts";
import type { Words } from "../state/words.ts";
import { Cell } from "./aggregates/aggregate.ts";
import type { Accumulators } from "./aggregates/aggregation.ts";
import { Results } from "./keyed.ts";

// Stored state as plain values, for the debugger.

/** How many items of a list, windows or stored rows are shown. */
const ITEMS_SHOWN = 100;

export function firstItems<Item>(count: number, at: (index: number) => Item): Item[] {
  return Array.from({ length: Math.min(count, ITEMS_SHOWN) }, (_, index) => at(index));
}

export function timeText(micros: number): string | undefined {
  return Number.isFinite(micros) ? toIso(BigInt(Math.round(micros))) : undefined;
}

function written(fields: Schema, write: (writers: readonly ColumnWriter[], row: number) => string | undefined) {
  const results = new Results(fields);
  const failure = write(results.writers, results.next());
  if (failure) return { failure };
  results.keep();
  return rowsOf(fields, results.take())[0];
}

/** The aggregates of a cell that starts `offset` bytes into the value of a key, or undefined if there is none. */
export function aggregatesAt(accumulators: Accumulators, fields: Schema, table: Table, key: Words, offset = 0) {
  const entry = table.find(key);
  if (entry === NONE || table.valueBytes(entry) <= offset) return undefined;
  const cell = new Cell();
  cell.table = table;
  cell.at = table.valueAt(entry) + offset;
  cell.key.pushWords(key);
  return written(fields, (writers, row) =>
    accumulators.attempt(table, row, () => accumulators.write(cell, writers, row)),
  );
}

/** The row that is stored `offset` bytes into an entry's value. */
export function storedRow(fields: Schema, table: Table, entry: number, offset: number) {
  if (entry === NONE) return undefined;
  return written(fields, (writers, row) => void decodeAll(table.view, table.valueAt(entry) + offset, writers, row));
}

/** The contents of a handle of `process`. */
export function contentsOf(handle: object): unknown {
  if (!(Symbol.iterator in handle)) return (handle as { get(): unknown }).get();
  const items: unknown[] = [];
  for (const item of handle as Iterable<unknown>) if (items.push(item) === ITEMS_SHOWN) break;
  return "size" in handle ? new Map(items as [unknown, unknown][]) : items;
}
