import type { Batch } from "../data/batch.ts";
import type { Encoder } from "../state/encode.ts";
import { fieldsEncoder } from "../state/keys.ts";
import { CLOSE, EXPIRE, type Table } from "../state/table.ts";
import type { Words } from "../state/words.ts";
import { type Add, Cell } from "./aggregates/aggregate.ts";
import type { Accumulators } from "./aggregates/aggregation.ts";
import { type KeyedLogic, keyedOperator, LateRows, timeAt, timeColumn, watermarkAt } from "./keyed.ts";
import type { Operator, OperatorContext } from "./operator.ts";
import { aggregatesAt, firstItems, timeText } from "./peek.ts";
import { WINDOW_CLOSED, type WindowPlan, WindowResults } from "./window-results.ts";
import { type FixedWindows, lastStart } from "./windows.ts";

/*
 * A key's window is an entry, under the key and the window's start, whose timer is the window's end. One that a drain
 * closes early stays, with an empty value, until the real watermark passes: so a later run cannot emit it again.
 */

/** Turns a cell, whose key ends in the window's start, to that window. Says whether it is still open. */
export function openWindow(cell: Cell, bytes: number, end: number): boolean {
  const { table } = cell;
  const entry = table.open(cell.key, bytes);
  if (table.dueOf(entry) === Infinity) table.schedule(entry, CLOSE, end);
  cell.at = table.valueAt(entry);
  return table.valueBytes(entry) > 0;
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
  const { size, slide } = windows;
  const { bytes } = plan.aggregation;
  const encoderOf = fieldsEncoder(input, plan.keys, "key");
  const timesOf = timeColumn(input, plan.time);
  const results = new WindowResults(context, plan, input);
  const { accumulators } = results;
  const late = new LateRows(
    context,
    size === slide ? WINDOW_CLOSED : "one of its windows has closed, and it counts only in any that are open",
  );
  const cell = new Cell();
  const { key } = cell;
  const fallible = plan.aggregation.parts.some((part) => part.fallible);
  const rowsAtOnce = Math.ceil((16_384 * slide) / size);

  /** The usual case. Most rows are in the window of the row before, whose bounds and words are kept at hand. */
  const tumble = (batch: Batch, from: number, to: number, encode: Encoder, times: Int32Array, add: Add) => {
    for (let row = from; row < to; ) {
      const start = lastStart(windows, timeAt(times, row));
      const end = start + size;
      const { 0: low, 1: high } = key.cut().pushFloat(start).items;
      for (; row < to; row++) {
        const time = timeAt(times, row);
        if (time < start || time >= end) break;
        if (end <= watermarkAt(context, batch, row)) {
          late.add(batch, row);
          continue;
        }
        encode(key.cut(), row);
        cell.table = state.tableOf(key);
        cell.time = time;
        key.push(low).push(high);
        if (openWindow(cell, bytes, end)) add(cell, row);
        else late.add(batch, row);
      }
    }
    late.flush(batch);
    return to;
  };

  return keyedOperator(context, {
    ...closingWindows(results, windows),
    rows(batch, from, to) {
      const encode = encoderOf(batch);
      const times = timesOf(batch);
      const add = accumulators.adder(batch);
      if (size === slide && !fallible) return tumble(batch, from, to, encode, times, add);
      const addToAll = (row: number) => {
        const time = timeAt(times, row);
        const last = lastStart(windows, time);
        const first = lastStart(windows, time - size) + slide;
        const watermark = watermarkAt(context, batch, row);
        const length = key.length;
        let missed = false;
        cell.time = time;
        for (let start = first; start <= last; start += slide) {
          key.cut(length).pushFloat(start);
          if (start + size > watermark && openWindow(cell, bytes, start + size)) add(cell, row);
          else missed = true;
        }
        if (missed) late.add(batch, row);
      };
      const end = Math.min(to, from + rowsAtOnce);
      let row = from;
      for (; row < end && !halt?.due(row - from); row++) {
        encode(key.cut(), row);
        cell.table = state.tableOf(key);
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
