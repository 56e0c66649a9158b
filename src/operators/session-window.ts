import { fieldsEncoder } from "../state/keys.ts";
import { SortedTimes } from "../state/sorted-times.ts";
import { CLOSE, EXPIRE, NONE, type Table } from "../state/table.ts";
import { Words } from "../state/words.ts";
import { addCount, Cell } from "./aggregates/aggregate.ts";
import { keyedOperator, LateRows, timeAt, timeColumn, watermarkAt } from "./keyed.ts";
import type { Operator, OperatorContext } from "./operator.ts";
import { aggregatesAt, firstItems, timeText } from "./peek.ts";
import { type WindowPlan, WindowResults } from "./window-results.ts";
import type { SessionWindows } from "./windows.ts";

/*
 * A session goes by the time of one of its rows, and a key keeps those times in order. The session's entry has its
 * end as its timer, and holds its start, its number of rows and its cell. One that a drain closed holds only its start.
 */
const ROWS = 8;
const CELL = 16;

export function sessionWindow(context: OperatorContext, plan: WindowPlan, { gap }: SessionWindows): Operator {
  const { input, state, halt } = context;
  const encoderOf = fieldsEncoder(input, plan.keys, "key");
  const timesOf = timeColumn(input, plan.time);
  const results = new WindowResults(context, plan, input);
  const { accumulators } = results;
  const late = new LateRows(context, "it is behind the watermark and in no open session, or its session has closed");
  const key = new Words();
  const ids = new SortedTimes();
  const [cell, other] = [new Cell(), new Cell()];
  let table: Table;

  const startOf = (entry: number) => table.view.getFloat64(table.valueAt(entry), true);
  const rowsOf = (entry: number) => table.view.getFloat64(table.valueAt(entry) + ROWS, true);
  const isClosed = (entry: number) => entry !== NONE && table.valueBytes(entry) === ROWS;
  const turn = (to: Cell, entry: number) => {
    to.table = table;
    to.at = table.valueAt(entry) + CELL;
    table.keyOf(entry, to.key);
    return to;
  };
  const forget = (entry: number) => {
    table.keyOf(entry, key).cut(key.length - 2);
    ids.seek(table, key).delete(table.view.getFloat64(table.valueAt(entry) - 8, true));
    table.remove(entry);
  };
  /** The key's session at a place, if a row at this time would join it. */
  const joined = (index: number, time: number) => {
    if (index < 0 || index >= ids.size) return NONE;
    const entry = table.find(cell.key.cut().pushWords(key).pushFloat(ids.at(index)));
    return time < table.dueOf(entry) && time + gap > startOf(entry) ? entry : NONE;
  };
  const stretch = (entry: number, start: number, end: number, rows: number) => {
    table.schedule(entry, CLOSE, Math.max(table.dueOf(entry), end));
    table.view.setFloat64(table.valueAt(entry), Math.min(startOf(entry), start), true);
    addCount(table.view, table.valueAt(entry) + ROWS, rows);
  };
  const begin = (time: number) => {
    ids.add(time);
    const entry = table.open(cell.key.cut().pushWords(key).pushFloat(time), CELL + plan.aggregation.bytes);
    table.schedule(entry, CLOSE, time + gap);
    table.view.setFloat64(table.valueAt(entry), time, true);
    return entry;
  };
  /** The smaller goes into the larger, so that no value is moved often. */
  const merge = (a: number, b: number) => {
    const [into, from] = rowsOf(a) >= rowsOf(b) ? [a, b] : [b, a];
    stretch(into, startOf(from), table.dueOf(from), rowsOf(from));
    accumulators.merge(turn(cell, into), turn(other, from));
    accumulators.drop(other);
    forget(from);
    return into;
  };

  return keyedOperator(context, {
    rows(batch, from, end) {
      const encode = encoderOf(batch);
      const times = timesOf(batch);
      const add = accumulators.adder(batch);
      const place = (row: number) => {
        const time = timeAt(times, row);
        const watermark = watermarkAt(context, batch, row);
        const index = ids.seek(table, key).countUpTo(time);
        const before = joined(index - 1, time);
        const after = joined(index, time);
        const around = before !== NONE ? before : after;
        // Behind the watermark, only a row inside an open session is sure to touch none that has been emitted.
        const inside = around !== NONE && startOf(around) <= time && table.dueOf(around) > watermark;
        if (isClosed(before) || isClosed(after) || (time < watermark && !inside)) return late.add(batch, row);
        const entry = around === NONE ? begin(time) : before !== NONE && after !== NONE ? merge(before, after) : around;
        stretch(entry, time, time + gap, 1);
        cell.time = time;
        add(turn(cell, entry), row);
      };
      let row = from;
      for (; row < end && !halt?.due(row - from); row++) {
        encode(key.cut(), row);
        table = state.tableOf(key);
        const reason = accumulators.attempt(table, row, place);
        if (reason) context.refuse(batch, row, reason);
      }
      late.flush(batch);
      return row;
    },
    peek(owner, wanted) {
      table = owner;
      const sessions = firstItems(ids.seek(table, wanted).size, (index) => {
        const entry = table.find(key.cut().pushWords(wanted).pushFloat(ids.at(index)));
        const bounds = { window_start: timeText(startOf(entry)), window_end: timeText(table.dueOf(entry)) };
        return { ...bounds, ...aggregatesAt(accumulators, plan.aggregation.fields, table, key, CELL) };
      });
      return sessions.length > 0 ? sessions : undefined;
    },
    close(owner, entry, now) {
      table = owner;
      const end = table.dueOf(entry);
      const room = results.add(turn(cell, entry), entry, startOf(entry), end);
      if (now === Infinity) table.schedule(table.resize(entry, ROWS), EXPIRE, end);
      else forget(entry);
      return room;
    },
    expire(owner, entry) {
      table = owner;
      forget(entry);
      return true;
    },
    flush: () => results.flush(),
  });
}
