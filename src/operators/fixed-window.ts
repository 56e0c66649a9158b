import { fieldsEncoder } from "../state/keys.ts";
import { CLOSE, EXPIRE, type Table } from "../state/table.ts";
import type { Words } from "../state/words.ts";
import { type Add, Cell } from "./aggregates/aggregate.ts";
import type { Accumulators } from "./aggregates/aggregation.ts";
import { type KeyedLogic, keyedOperator, LateRows, timeAt, timeColumn, watermarkAt } from "./keyed.ts";
import type { Operator, OperatorContext } from "./operator.ts";
import { aggregatesAt, firstItems, timeText } from "./peek.ts";
import { WINDOW_CLOSED, type WindowPlan, WindowResults } from "./window-results.ts";
import { type FixedWindows, lastStart, WindowSpan } from "./windows.ts";

/*
 * A key's window is an entry, under the key and the window's start, whose timer is the window's end. One that a drain
 * closes early stays, with an empty value, until the real watermark passes: so a later run cannot emit it again.
 */

/** Turns a cell, whose key ends in the window's start, to that window. Says whether it is still open. */
function openWindow(cell: Cell, bytes: number, end: number): boolean {
  const { table } = cell;
  const entry = table.open(cell.key, bytes);
  if (table.dueOf(entry) === Infinity) table.schedule(entry, CLOSE, end);
  cell.at = table.valueAt(entry);
  return table.valueBytes(entry) > 0;
}

/** Adds a row to `count` windows of the cell's key, from the one that starts at `first`. Says whether all were open. */
export function addToWindows(
  cell: Cell,
  bytes: number,
  { size, slide }: FixedWindows,
  first: number,
  count: number,
  add: Add,
  row: number,
): boolean {
  const { length } = cell.key;
  let open = true;
  for (let i = 0, start = first; i < count; i++, start += slide) {
    cell.key.cut(length).pushFloat(start);
    if (openWindow(cell, bytes, start + size)) add(cell, row);
    else open = false;
  }
  return open;
}

export function rowsAtOnce({ size, slide }: FixedWindows): number {
  return Math.ceil((16_384 * slide) / size);
}

export function lateForWindows(context: OperatorContext, { size, slide }: FixedWindows): LateRows {
  const some = "one of its windows has closed, and it counts only in any that are open";
  return new LateRows(context, size === slide ? WINDOW_CLOSED : some);
}

export function closingWindows(results: WindowResults, { size }: FixedWindows): Omit<KeyedLogic, "rows"> {
  const cell = new Cell();
  return {
    close(table: Table, entry: number, now: number) {
      const end = table.dueOf(entry);
      cell.table = table;
      cell.at = table.valueAt(entry);
      table.keyOf(entry, cell.key);
      const room = results.add(cell, entry, end - size, end);
      if (now === Infinity) table.schedule(table.resize(entry, 0), EXPIRE, end);
      else table.remove(entry);
      return room;
    },
    flush: () => results.flush(),
  };
}

/** For the debugger: a key's open windows that hold this time, newest first. */
export function windowsAt(
  accumulators: Accumulators,
  { aggregation }: WindowPlan,
  windows: FixedWindows,
  table: Table,
  key: Words,
  time: number,
): unknown {
  const { size, slide } = windows;
  const { length } = key;
  const last = lastStart(windows, time);
  const starts = firstItems((last - lastStart(windows, time - size)) / slide, (index) => last - index * slide);
  const open = starts.flatMap((start) => {
    const values = aggregatesAt(accumulators, aggregation.fields, table, key.cut(length).pushFloat(start));
    return values ? { window_start: timeText(start), window_end: timeText(start + size), ...values } : [];
  });
  return open.length > 0 ? open : undefined;
}

/** Tumbling and sliding windows. A row counts in those of its windows that are open, and is late if any is not. */
export function fixedWindow(context: OperatorContext, plan: WindowPlan, windows: FixedWindows): Operator {
  const { input, state, halt } = context;
  const { bytes } = plan.aggregation;
  const encoderOf = fieldsEncoder(input, plan.keys, "key");
  const timesOf = timeColumn(input, plan.time);
  const results = new WindowResults(context, plan, input);
  const { accumulators } = results;
  const late = lateForWindows(context, windows);
  const cell = new Cell();
  const span = new WindowSpan(windows);

  return keyedOperator(context, {
    ...closingWindows(results, windows),
    rows(batch, from, to) {
      const encode = encoderOf(batch);
      const times = timesOf(batch);
      const add = accumulators.adder(batch);
      const addToAll = (row: number) => {
        if (!addToWindows(cell, bytes, windows, span.first, span.count, add, row) || span.late) late.add(batch, row);
      };
      const end = Math.min(to, from + rowsAtOnce(windows));
      let row = from;
      for (; row < end && !halt?.due(row - from); row++) {
        cell.time = timeAt(times, row);
        span.seek(cell.time, watermarkAt(context, batch, row));
        encode(cell.key.cut(), row);
        cell.table = state.tableOf(cell.key);
        const reason = accumulators.attempt(cell.table, row, addToAll);
        if (reason) context.refuse(batch, row, reason);
      }
      late.flush(batch);
      return row;
    },
    peek: (table, wanted, batch, row) =>
      windowsAt(accumulators, plan, windows, table, wanted, timeAt(timesOf(batch), row)),
  });
}
