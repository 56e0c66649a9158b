import type { Batch } from "../../data/batch.ts";
import type { Field } from "../../data/types.ts";
import type { ColumnWriter } from "../../data/writer.ts";
import { decode } from "../../state/decode.ts";
import { NONE } from "../../state/table.ts";
import { type ValueCodec, valueCodec } from "../../state/value-codec.ts";
import { Words } from "../../state/words.ts";
import { type Accumulator, type Cell, sideKey } from "./aggregate.ts";

const words = new Words();

/** A value of any size that a cell keeps in an entry of its own. */
export class SideValue<Value> {
  readonly #codec: ValueCodec<Value>;
  readonly #slot: number;

  constructor(field: Field, slot: number) {
    this.#codec = valueCodec(field);
    this.#slot = slot;
  }

  get(cell: Cell): Value | undefined {
    const entry = cell.table.find(sideKey(cell, this.#slot));
    return entry === NONE ? undefined : this.#codec.read(cell.table.view, cell.table.valueAt(entry));
  }

  set(cell: Cell, value: Value): void {
    cell.table.put(sideKey(cell, this.#slot), this.#codec.push(words.cut(), value));
  }

  drop(cell: Cell): void {
    const entry = cell.table.find(sideKey(cell, this.#slot));
    if (entry !== NONE) cell.table.remove(entry);
  }
}

/** Writes a result as user functions give it. Throws if it does not fit. */
export function valueWriter(): (writer: ColumnWriter, row: number, value: unknown) => void {
  let codec: ValueCodec | undefined;
  return (writer, row, value) => {
    codec ??= valueCodec(writer.field);
    decode(codec.push(words.cut(), value).view, 0, writer, row);
  };
}

export interface Fold<State> {
  readonly state: Field;
  /** Gives the new state, or undefined to leave it. The state is undefined at first. */
  adder(batch: Batch): (state: State | undefined, row: number) => State | undefined;
  merge(a: State, b: State): State;
  result(state: State | undefined): unknown;
}

/** An accumulator whose state is a plain value: slower than one in place, but of any size. */
export function folding<State>(fold: Fold<State>, slot: number): Accumulator {
  const side = new SideValue<State>(fold.state, slot);
  const write = valueWriter();
  return {
    adder(batch) {
      const add = fold.adder(batch);
      return (cell, row) => {
        const state = add(side.get(cell), row);
        if (state !== undefined) side.set(cell, state);
      };
    },
    merge(into, from) {
      const [a, b] = [side.get(into), side.get(from)];
      if (b !== undefined) side.set(into, a === undefined ? b : fold.merge(a, b));
    },
    write: (cell, writer, row) => write(writer, row, fold.result(side.get(cell))),
    drop: (cell) => side.drop(cell),
  };
}
