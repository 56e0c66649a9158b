import { type Batch, type Column, PRESENT } from "../data/batch.ts";
import { takeRows } from "../data/select.ts";
import { t } from "../data/t.ts";
import { parseDuration } from "../data/time.ts";
import type { Schema } from "../data/types.ts";
import { ColumnWriter, finishColumns } from "../data/writer.ts";
import { fieldOf, HIDDEN, indexOf, misuse, typeText } from "../plan/fields.ts";
import type { Flow } from "../plan/step.ts";
import { wordsOf } from "../state/encode.ts";
import { CLOSE, EXPIRE, type Table } from "../state/table.ts";
import type { Operator, OperatorContext, Pause } from "./operator.ts";
import { OUTPUT_BYTES } from "./output.ts";

/** Carries event time on through steps whose results have no field for it. */
export const TIME = t.timestamp().field(`${HIDDEN}time`);

/** A duration in whole microseconds. */
export function micros(duration: string, what: string, least = 1): number {
  const value = Math.round(parseDuration(duration) * 1000);
  if (value >= least && value <= 2 ** 51) return value;
  throw misuse(`${what} is ${duration}, but must be ${value < least ? "more than 0" : "under 70 years"}.`);
}

/** The same words for the same duration, however it was spelt. */
export function durationText(value: number): string {
  const units = { d: 86_400e6, h: 3600e6, m: 60e6, s: 1e6, ms: 1e3 };
  const [unit, size] = Object.entries(units).find(([, size]) => value > 0 && value % size === 0) ?? ["ms", 1e3];
  return `${value / size}${unit}`;
}

export function keyText(schema: Schema, keys: readonly string[]): string {
  return `(${keys.map((name) => `${name}: ${typeText(fieldOf(schema, name).type)}`).join(", ")})`;
}

export function eventTimeOf(flow: Flow, what: string): string {
  if (flow.time !== undefined) return flow.time;
  throw misuse(`${what} needs event time. Call eventTime before it, and keep that field as it is.`);
}

/** A key's fields as they come out of state, where absent has become null. */
export function keyFields(schema: Schema, keys: readonly string[]): Schema {
  return keys
    .map((name) => fieldOf(schema, name))
    .map((field) => ({ ...field, nullable: field.nullable || field.optional, optional: false }));
}

/** For each batch, the two halves of each row's event time. With no field it is never read. */
export function timeColumn(schema: Schema, field: string | undefined): (batch: Batch) => Int32Array {
  const none = new Int32Array(0);
  if (field === undefined) return () => none;
  const index = indexOf(schema, field);
  return (batch) => wordsOf(batch.columns[index]);
}

/** Exact, since `eventTime` refuses what a double would round. */
export function timeAt(halves: Int32Array, row: number): number {
  return halves[2 * row + 1] * 2 ** 32 + (halves[2 * row] >>> 0);
}

export function watermarkAt(context: OperatorContext, batch: Batch, row: number): number {
  return batch.watermarks ? batch.watermarks[row] : context.watermark;
}

export function writeInteger(writer: ColumnWriter, row: number, value: number): void {
  writer.gaps[row] = PRESENT;
  writer.setScaled(row, value, 1, 0);
}

/** Rows that an operator writes column by column. */
export class Results {
  readonly writers: readonly ColumnWriter[];
  length = 0;
  /** What a row takes at least, and the writers whose rows can take more. */
  readonly #width: number;
  readonly #varying: readonly ColumnWriter[];
  #room = 0;
  #weight = 0;

  constructor(schema: Schema) {
    this.writers = schema.map((field) => new ColumnWriter(field));
    this.#varying = this.writers.filter(({ width }) => width === 0);
    this.#width = 8 * (1 + schema.length - this.#varying.length);
  }

  get full(): boolean {
    return this.#weight >= OUTPUT_BYTES;
  }

  /** Makes room for the next row, and gives its number. It counts only once it is kept. */
  next(): number {
    if (this.length === this.#room) {
      this.#room = 2 * this.length + 16;
      for (const writer of this.writers) writer.reserve(this.#room);
    }
    return this.length;
  }

  keep(): void {
    this.length++;
    this.#weight = this.#width * this.length;
    for (let i = 0; i < this.#varying.length; i++) this.#weight += this.#varying[i].size(this.length);
  }

  take(): { length: number; columns: Column[] } {
    const length = this.next();
    this.length = this.#room = this.#weight = 0;
    return { length, columns: finishColumns(this.writers, length) };
  }
}

/** Sends late rows to output 1 if the step has one, and else makes dead letters of them. */
export class LateRows {
  readonly #context: OperatorContext;
  readonly #reason: string;
  #rows: number[] = [];

  constructor(context: OperatorContext, why: string) {
    this.#context = context;
    this.#reason = `The row is late: ${why}. If such rows are usual, give eventTime more lateness.`;
  }

  add(batch: Batch, row: number): void {
    if (this.#context.outputs.length > 1) this.#rows.push(row);
    else this.#context.refuse(batch, row, this.#reason);
  }

  flush(batch: Batch): void {
    if (this.#rows.length > 0) this.#context.emit(takeRows(batch, Uint32Array.from(this.#rows)), 1);
    this.#rows = [];
  }
}

/** What is particular to one keyed operator. */
export interface KeyedLogic {
  /** Takes rows from `start` on, emits what they give, and says at which row to go on. It may stop before `end`. */
  rows(batch: Batch, start: number, end: number): number;
  /** A timer of the lane `CLOSE` is due by `now`, which is `Infinity` once drained. Says whether there is room for more. */
  close?(table: Table, entry: number, now: number): boolean;
  /** The same for the lane `EXPIRE`. Default: the entry is removed. */
  expire?(table: Table, entry: number, now: number): boolean;
  /** After the timers: fires what it holds outside the state, up to `now`. Says whether it got there. */
  fireHeld?(now: number): boolean;
  /** Emits what timers have given. */
  flush?(): void;
  /** The time for timers at the end of a turn. Default: the watermark. */
  now?(watermark: number): number;
  watermark?(): number;
  /** Whether `rows` has stopped inside a row, and so remembers its place in the batch. */
  midRow?(): boolean;
  peek?: Operator["peek"];
}

/** The wall clock, in microseconds. */
export function wallClock(context: OperatorContext): number {
  return Math.round(context.turn.now * 1000);
}

/** Between two looks at the memory budget. */
const ROWS_AT_ONCE = 8192;

/** Does the pausing for a keyed operator: for the disk, and to keep its output and its memory bounded. */
export function keyedOperator(context: OperatorContext, logic: KeyedLogic): Operator {
  const { state } = context;
  const remove = (table: Table, entry: number) => {
    table.remove(entry);
    return true;
  };
  const { close = remove, expire = remove } = logic;
  return {
    push(batch, cursor): Pause | undefined {
      if (state.busy) return { cursor, until: state.busy };
      if (cursor === batch.length) return undefined;
      const next = logic.rows(batch, cursor, Math.min(batch.length, cursor + ROWS_AT_ONCE));
      const until = state.settle();
      if (!until && next >= batch.length) return undefined;
      return { cursor: next, until, row: logic.midRow?.() ? undefined : next };
    },
    advance(watermark): Pause | undefined {
      if (state.busy) return { cursor: 0, until: state.busy };
      const now = logic.now ? logic.now(watermark) : watermark;
      let fired = 0;
      let done = state.fire(CLOSE, now, (table, entry) => close(table, entry, now) && ++fired < ROWS_AT_ONCE);
      if (done === true && now < Infinity) {
        done = state.fire(EXPIRE, now, (table, entry) => expire(table, entry, now) && ++fired < ROWS_AT_ONCE);
      }
      if (done === true && logic.fireHeld) done = logic.fireHeld(now);
      logic.flush?.();
      if (done === true && fired === 0 && !logic.fireHeld) return undefined;
      const until = state.settle();
      return done === true && !until ? undefined : { cursor: 0, until };
    },
    watermark: logic.watermark,
    peek: logic.peek,
  };
}
