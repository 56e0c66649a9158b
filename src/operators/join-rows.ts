import { type Batch, type Column, NULL } from "../data/batch.ts";
import { takeRows } from "../data/select.ts";
import type { Schema } from "../data/types.ts";
import { HIDDEN, indexOf } from "../plan/fields.ts";
import { decodeAll } from "../state/decode.ts";
import { type Encoder, encoder, inSequence } from "../state/encode.ts";
import { fieldsEncoder } from "../state/keys.ts";
import { NONE } from "../state/table.ts";
import { Results, TIME, timeColumn, writeInteger } from "./keyed.ts";
import type { OperatorContext } from "./operator.ts";
import { WINDOW_FIELDS, writeWindow } from "./windows.ts";

/** A join's input has the key, the event time, and one of these records: a row's own side is there, the other absent. */
export const SIDES = [`${HIDDEN}left`, `${HIDDEN}right`] as const;
export const LEFT = 0;
export const RIGHT = 1;

/** What the operators of a join are made from. */
export interface JoinPlan {
  readonly keys: readonly string[];
  /** The fields of each side. */
  readonly sides: readonly [Schema, Schema];
  /** Left rows with no match are kept. */
  readonly outer: boolean;
  /** The results carry event time. */
  readonly timed: boolean;
}

/** One batch of a join's input. */
export interface JoinBatch {
  readonly key: Encoder;
  readonly times: Int32Array;
  /** Pushes the fields of the row's own side. */
  readonly fields: readonly [Encoder, Encoder];
  sideOf(row: number): 0 | 1;
  /** As in SQL, a key with a null in it equals none. */
  matchless(row: number): boolean;
}

export function joinBatches(input: Schema, { keys, sides, timed }: JoinPlan): (batch: Batch) => JoinBatch {
  const encoderOf = fieldsEncoder(input, keys, "key");
  const timesOf = timeColumn(input, timed ? TIME.name : undefined);
  return (batch) => {
    const records = SIDES.map((name) => batch.columns[indexOf(input, name)]);
    const fields = (side: 0 | 1) =>
      inSequence(sides[side].map(({ type }, i) => encoder(type, (records[side].children as Column[])[i], "exact")));
    const gaps = keys.flatMap((key) => batch.columns[indexOf(input, key)].gaps ?? []);
    const absent = records[LEFT].gaps;
    return {
      key: encoderOf(batch),
      times: timesOf(batch),
      fields: [fields(LEFT), fields(RIGHT)],
      sideOf: (row) => (absent?.[row] ? RIGHT : LEFT),
      matchless: (row) => gaps.length > 0 && gaps.some((some) => some[row]),
    };
  };
}

/** Joined rows: the left's fields, the right's, then the window or the event time. */
export class JoinResults {
  readonly #context: OperatorContext;
  readonly #results: Results;
  readonly #sides: readonly Results["writers"][];
  readonly #rest: Results["writers"];
  #rows: number[] = [];

  constructor(context: OperatorContext, { sides: [left, right] }: JoinPlan) {
    this.#context = context;
    this.#results = new Results(context.outputs[0]);
    const { writers } = this.#results;
    this.#sides = [writers.slice(0, left.length), writers.slice(left.length, left.length + right.length)];
    this.#rest = writers.slice(left.length + right.length);
  }

  get full(): boolean {
    return this.#results.full;
  }

  /**
   * Adds a row from the stored fields of both sides, or with nulls if `right` is `NONE`. `time` is the left row's or
   * the start of a window that lasts `size`. `row` is the input row that stands for its origin.
   */
  add(
    leftView: DataView,
    left: number,
    rightView: DataView,
    right: number,
    time: number,
    size: number,
    row: number,
  ): void {
    const at = this.#results.next();
    decodeAll(leftView, left, this.#sides[LEFT], at);
    if (right !== NONE) decodeAll(rightView, right, this.#sides[RIGHT], at);
    else for (const writer of this.#sides[RIGHT]) writer.gap(at, NULL);
    if (this.#rest.length === WINDOW_FIELDS.length) writeWindow(this.#rest, at, time, time + size);
    else if (this.#rest.length > 0) writeInteger(this.#rest[0], at, time);
    this.#results.keep();
    this.#rows.push(row);
  }

  /** With no batch, the rows came from timers. */
  flush(batch?: Batch): void {
    if (this.#rows.length === 0) return;
    const frame = batch && takeRows({ ...batch, columns: [] }, new Uint32Array(this.#rows));
    this.#context.emit({ ...frame, ...this.#results.take() });
    this.#rows = [];
  }
}
