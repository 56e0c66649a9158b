import type { Batch } from "../data/batch.ts";
import { CLOSE, EXPIRE, NONE, type Table } from "../state/table.ts";
import { Words } from "../state/words.ts";
import { type JoinBatch, type JoinPlan, JoinResults, joinBatches, LEFT, RIGHT } from "./join-rows.ts";
import { keyedOperator, LateRows, timeAt, watermarkAt } from "./keyed.ts";
import type { Operator, OperatorContext } from "./operator.ts";
import { firstItems, storedRow } from "./peek.ts";
import { type FixedWindows, lastStart } from "./windows.ts";

/** A right row matches from `before` the left row's time to `after` it, both included. */
export interface Interval {
  readonly kind: "interval";
  readonly before: number;
  readonly after: number;
}

/*
 * Rows wait in buckets: a window, or a stretch of time as long as the interval, so that a row's matches lie in two.
 * A bucket's entry holds the number of rows of each side, and whether a drain has given up on a left row. Each row has
 * an entry of its own, which holds its time, whether it has matched and its fields, and is due once nothing can match it.
 */
const GIVEN_UP = 8;
const MATCHED = 8;
const FIELDS = 12;

/** Window and interval joins. A match is emitted as soon as both rows are there. */
export function streamJoin(context: OperatorContext, plan: JoinPlan, within: FixedWindows | Interval): Operator {
  const { state } = context;
  const open = joinBatches(context.input, plan);
  const results = new JoinResults(context, plan);
  const late = new LateRows(context, "rows that it could match have been let go");
  const interval = within.kind === "interval" ? within : undefined;
  const width = within.kind === "fixed" ? within.size : within.before + within.after + 1;
  const buckets: FixedWindows =
    within.kind === "fixed" ? within : { kind: "fixed", size: width, slide: width, offset: 0 };
  /** By side, how much later than a row its matches can be. */
  const reach = [interval?.after ?? 0, interval?.before ?? 0];
  const [key, value] = [new Words(), new Words()];
  let table: Table;
  let keyLength = 0;
  let watermark = -Infinity;
  /** Where a row whose matches filled the output goes on. */
  let paused: { start: number; index: number; missed: boolean } | undefined;

  const bucket = (start: number) => key.cut(keyLength).pushFloat(start);
  const word = (entry: number, at: number) =>
    entry === NONE ? 0 : table.view.getInt32(table.valueAt(entry) + at, true);
  const setWord = (entry: number, at: number, to: number) => {
    table.edit(entry);
    table.view.setInt32(table.valueAt(entry) + at, to, true);
  };
  const timeOf = (entry: number) => table.view.getFloat64(table.valueAt(entry), true);
  const stored = (start: number, side: number, index: number) => table.find(bucket(start).push(side).push(index));

  const store = (start: number, side: number, due: number) => {
    const head = table.open(bucket(start), GIVEN_UP + 4);
    table.schedule(head, EXPIRE, start + width + Math.max(...reach));
    const index = word(head, 4 * side);
    setWord(head, 4 * side, index + 1);
    table.schedule(table.put(key.push(side).push(index), value), side === LEFT && plan.outer ? CLOSE : EXPIRE, due);
  };

  /** Emits the matches that a stored row has in one bucket. Gives the index to go on from, or -1 at the end. */
  const probe = (own: number, side: number, start: number, from: number, row: number) => {
    const count = word(table.find(bucket(start)), 4 * (1 - side));
    for (let index = from; index < count; index++) {
      if (results.full) return index;
      const other = stored(start, 1 - side, index);
      if (other === NONE) continue;
      const [left, right] = side === LEFT ? [own, other] : [other, own];
      const apart = timeOf(right) - timeOf(left);
      if (interval && (apart < -interval.before || apart > interval.after)) continue;
      if (plan.outer && !word(left, MATCHED)) setWord(left, MATCHED, 1);
      const time = interval ? timeOf(left) : start;
      results.add(
        table.view,
        table.valueAt(left) + FIELDS,
        table.view,
        table.valueAt(right) + FIELDS,
        time,
        width,
        row,
      );
    }
    return -1;
  };
  const newest = (start: number, side: number) => stored(start, side, word(table.find(bucket(start)), 4 * side) - 1);
  const givenUp = (start: number) => word(table.find(bucket(start)), GIVEN_UP) !== 0;

  /** Says whether the row is done. */
  const take = (batch: Batch, rows: JoinBatch, row: number) => {
    const side = rows.sideOf(row);
    const time = timeAt(rows.times, row);
    const now = watermarkAt(context, batch, row);
    const matchless = rows.matchless(row);
    if (matchless && (side === RIGHT || !plan.outer)) return true;
    rows.key(key.cut(), row);
    keyLength = key.length;
    table = state.tableOf(key);
    rows.fields[side](value.cut().pushFloat(time).push(0), row);
    const home = lastStart(buckets, time);
    const first = interval
      ? lastStart(buckets, time - reach[1 - side])
      : lastStart(buckets, time - width) + buckets.slide;
    const last = interval ? lastStart(buckets, time + reach[side]) : home;
    const resumed = paused;
    paused = undefined;
    let missed = resumed?.missed ?? false;
    if (interval && !resumed) {
      missed = time < now || (side === RIGHT && (givenUp(first) || givenUp(last)));
      if (!missed) store(home, side, time + reach[side] + 1);
    }
    for (let start = resumed?.start ?? first; start <= last && !(interval && missed); start += buckets.slide) {
      const from = start === resumed?.start ? resumed.index : 0;
      if (!interval && start !== resumed?.start) {
        if (start + width <= now || (side === RIGHT && givenUp(start))) {
          missed = true;
          continue;
        }
        store(start, side, start + width);
      }
      const index = probe(newest(interval ? home : start, side), side, start, from, row);
      if (index < 0) continue;
      paused = { start, index, missed };
      return false;
    }
    if (missed) late.add(batch, row);
    return true;
  };

  return keyedOperator(context, {
    rows(batch, start, end) {
      const rows = open(batch);
      const stop = Math.min(end, start + Math.ceil((16_384 * buckets.slide) / width));
      let row = start;
      while (row < stop && take(batch, rows, row)) row++;
      // A result has its left row's time, which a right row can be this much ahead of.
      results.flush(
        reach[LEFT] ? { ...batch, watermarks: batch.watermarks?.map((mark) => mark - reach[LEFT]) } : batch,
      );
      return row;
    },
    midRow: () => paused !== undefined,
    peek(owner, wanted, batch, row) {
      table = owner;
      keyLength = key.cut().pushWords(wanted).length;
      const home = lastStart(buckets, timeAt(open(batch).times, row));
      const [left, right] = [LEFT, RIGHT].map((side) =>
        (interval ? [home - width, home, home + width] : [home]).flatMap((start) =>
          firstItems(word(table.find(bucket(start)), 4 * side), (index) => stored(start, side, index)).flatMap(
            (entry) => storedRow(plan.sides[side], table, entry, FIELDS) ?? [],
          ),
        ),
      );
      return left.length + right.length > 0 ? { left, right } : undefined;
    },
    close(owner, entry, now) {
      table = owner;
      if (!word(entry, MATCHED)) {
        const start = table.view.getFloat64(table.valueAt(entry) - 16, true);
        results.add(
          table.view,
          table.valueAt(entry) + FIELDS,
          table.view,
          NONE,
          interval ? timeOf(entry) : start,
          width,
          0,
        );
        // A match in a later run would contradict this row.
        if (now === Infinity) setWord(table.find(table.keyOf(entry, key).cut(key.length - 2)), GIVEN_UP, 1);
      }
      if (now === Infinity) table.schedule(entry, EXPIRE, table.dueOf(entry));
      else table.remove(entry);
      return !results.full;
    },
    flush: () => results.flush(),
    now(input) {
      watermark = input;
      return input;
    },
    watermark: () => watermark - reach[LEFT],
  });
}
