import { OnceflowError } from "../data/errors.ts";
import type { Schema } from "../data/types.ts";
import { batchOf } from "../data/values.ts";
import { Journal } from "../state/journal.ts";
import { fieldsEncoder } from "../state/keys.ts";
import { SortedTimes } from "../state/sorted-times.ts";
import { CLOSE, EXPIRE, NONE, type Table } from "../state/table.ts";
import { valueCodec } from "../state/value-codec.ts";
import { Words } from "../state/words.ts";
import { reasonOf } from "./aggregates/aggregation.ts";
import { keyedOperator, keyFields, LateRows, TIME, timeAt, timeColumn, wallClock, watermarkAt } from "./keyed.ts";
import type { Operator, OperatorContext } from "./operator.ts";
import { contentsOf, firstItems, timeText } from "./peek.ts";
import { ProcessOutput } from "./process-output.ts";
import type { StateDeclaration } from "./process-state.ts";
import { returned, rowMaker } from "./user-code.ts";

export interface ProcessPlan {
  readonly name: string;
  readonly keys: readonly string[];
  readonly reads: readonly string[];
  readonly writes: Schema;
  readonly state: readonly (readonly [string, StateDeclaration])[];
  readonly time: string | undefined;
  /** How long a key is kept. */
  readonly after: number;
  readonly onRow: (row: never, context: never) => unknown;
  readonly onTimer: ((context: never) => unknown) | undefined;
}

/** A key's timers are under this slot. Its own entry holds when it expires, and is due at that or its first timer. */
const TIMERS = -1;

function wrong(message: string): OnceflowError {
  return new OnceflowError("usage", "BAD_VALUE", message);
}

export function processOperator(context: OperatorContext, plan: ProcessPlan): Operator {
  const { input, state, halt } = context;
  const { onRow, onTimer, after } = plan;
  const fields = keyFields(input, plan.keys);
  const keyCodec = valueCodec<object>({
    name: "key",
    type: { kind: "record", fields },
    nullable: false,
    optional: false,
  });
  const encoderOf = fieldsEncoder(input, plan.keys, "key");
  const timesOf = timeColumn(input, plan.time);
  const make = rowMaker(input, plan.reads);
  const output = new ProcessOutput(context, fields, plan.writes, plan.time !== undefined);
  const late = new LateRows(context, "it is behind the watermark");
  const journal = new Journal();
  const [key, timersKey, record] = [new Words(), new Words(), new Words()];
  const cursor = new SortedTimes();
  const at = {
    table: undefined as unknown as Table,
    key,
    time: 0,
    calling: false,
    firing: false,
    timersChanged: false,
  };
  /** The row whose function has run, and whose key has timers left to fire after a pause. */
  let halfDone = -1;

  const current = () => {
    if (!at.calling) throw wrong("The context of process was used after its function had returned.");
    return at;
  };
  const timers = () => cursor.seek(at.table, timersKey.cut().pushWords(key).push(TIMERS));
  /** A word of 0 before the key makes it a record. */
  const keyObject = () => keyCodec.read(record.cut().push(0).pushWords(key).view, 0);
  const timerTime = (time: bigint) => {
    current();
    if (typeof time === "bigint" && Number.isSafeInteger(Number(time))) return Number(time);
    throw wrong("A timer's time must be a bigint of microseconds, within the years 1685 to 2254.");
  };
  const handles = plan.state.map(([name, declaration], slot) => [name, declaration.open(name, current, slot)] as const);
  const api = {
    get key() {
      current();
      return keyObject();
    },
    state: Object.fromEntries(handles),
    get time() {
      return BigInt(at.time);
    },
    emit: (row: unknown) => void (current() && output.push(row)),
    setTimer(time: bigint) {
      const due = timerTime(time);
      if (!onTimer) throw wrong("setTimer needs an onTimer function.");
      if (at.firing && due <= at.time) throw wrong("A timer can only set timers that are later than itself.");
      at.timersChanged = true;
      timers().add(due);
    },
    clearTimer(time: bigint) {
      at.timersChanged = true;
      timers().delete(timerTime(time));
    },
  };

  /** Calls user code, all or nothing. Gives the reason if it failed. */
  const call = (code: () => unknown, row: number, watermark: number) => {
    journal.begin(at.table);
    at.calling = true;
    try {
      const result = code();
      if (result instanceof Promise) throw wrong(returned(result, "nothing"));
      journal.commit();
      // Only a timer that was set in the past can be behind, and its rows must not be late.
      output.keep(key.view, Math.max(at.time, watermark), row, watermark);
    } catch (error) {
      journal.rollBack();
      output.discard();
      return reasonOf(error);
    } finally {
      at.calling = false;
    }
  };
  const fire = (time: number, row: number, watermark: number) => {
    timers().delete(time);
    at.time = time;
    at.firing = true;
    const reason = call(() => onTimer?.(api as never), row, watermark);
    if (!reason) return;
    const schema = [...fields, { ...TIME, name: "timer" }];
    const letter = batchOf(schema, [{ ...keyObject(), timer: BigInt(time) }]);
    context.refuse(letter, 0, reason, { step: plan.name, schema });
  };
  const expiry = (entry: number) =>
    entry === NONE ? Infinity : at.table.view.getFloat64(at.table.valueAt(entry), true);
  /** Sets the key's own entry. A timer that a drain has set waits for the real time, or the drain might never end. */
  const arm = (expires: number, drained = false) => {
    const { table } = at;
    const first = onTimer ? timers().at(0) : Infinity;
    if (Math.min(first, expires) === Infinity) {
      const entry = table.find(key);
      if (entry !== NONE) table.remove(entry);
      return;
    }
    const entry = table.open(key, 8);
    table.view.setFloat64(table.valueAt(entry), expires, true);
    table.schedule(entry, first <= expires && first < Infinity && !drained ? CLOSE : EXPIRE, Math.min(first, expires));
  };
  /** Fires the key's timers and lets it expire, up to `now`. Says whether it got there before the output filled. */
  const catchUp = (now: number, row: number, watermark: number) => {
    const entry = at.table.find(key);
    if (entry === NONE || at.table.dueOf(entry) > now) return true;
    let expires = expiry(entry);
    const due = () => timers().at(0) <= Math.min(now, expires);
    while (due() && !output.full) fire(cursor.at(0), row, watermark);
    const done = !due();
    if (done && expires <= now) {
      at.calling = true;
      for (const [, handle] of handles) handle.clear();
      at.calling = false;
      timers().clear();
      expires = Infinity;
    }
    arm(expires);
    return done;
  };
  const drain = (entry: number) => {
    const expires = expiry(entry);
    const times = Array.from({ length: timers().countUpTo(expires) }, (_, index) => cursor.at(index));
    for (const time of times) if (timers().has(time)) fire(time, 0, -Infinity);
    arm(expires, true);
  };
  const due = (table: Table, entry: number, now: number) => {
    at.table = table;
    table.keyOf(entry, key);
    if (now === Infinity) drain(entry);
    else catchUp(now, 0, context.watermark);
    return !output.full;
  };
  const timed = onTimer !== undefined || after < Infinity;

  return keyedOperator(context, {
    rows(batch, start, end) {
      const encode = encoderOf(batch);
      const times = timesOf(batch);
      const clock = wallClock(context);
      let row = start;
      const code = () => onRow(make(batch.columns, row), api as never);
      for (; row < end && !output.full && !halt?.due(row - start); row++) {
        const now = plan.time === undefined ? clock : watermarkAt(context, batch, row);
        const time = plan.time === undefined ? clock : timeAt(times, row);
        if (time < now) {
          late.add(batch, row);
          continue;
        }
        encode(key.cut(), row);
        at.table = state.tableOf(key);
        if (row !== halfDone) {
          // Had the turn ended sooner, these timers would have fired then: so their rows are judged as of the last.
          if (timed && !catchUp(now, row, context.watermark)) break;
          at.time = time;
          at.firing = at.timersChanged = false;
          const reason = call(code, row, watermarkAt(context, batch, row));
          if (reason) context.refuse(batch, row, reason);
          if (reason || (after === Infinity && !at.timersChanged)) continue;
          const held = expiry(at.table.find(key));
          arm(Math.max(held === Infinity ? -Infinity : held, time + after));
        }
        halfDone = catchUp(now, row, watermarkAt(context, batch, row)) ? -1 : row;
        if (halfDone === row) break;
      }
      output.flush(batch);
      late.flush(batch);
      return row;
    },
    midRow: () => halfDone >= 0,
    peek(table, wanted) {
      at.table = table;
      key.cut().pushWords(wanted);
      at.calling = true;
      const contents = Object.fromEntries(handles.map(([name, handle]) => [name, contentsOf(handle)]));
      at.calling = false;
      const set = firstItems(timers().size, (index) => timeText(cursor.at(index)));
      return set.length > 0 ? { ...contents, "(timers)": set } : contents;
    },
    close: due,
    expire: due,
    flush: () => output.flush(),
    now: (watermark) => (plan.time === undefined ? wallClock(context) : watermark),
  });
}
