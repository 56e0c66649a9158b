import type { Schema } from "../data/types.ts";
import type { ColumnWriter } from "../data/writer.ts";
import { decodeAll } from "../state/decode.ts";
import type { Cell } from "./aggregates/aggregate.ts";
import { Accumulators, type Aggregation } from "./aggregates/aggregation.ts";
import { Results } from "./keyed.ts";
import type { OperatorContext } from "./operator.ts";
import { WINDOW_FIELDS, writeWindow } from "./windows.ts";

/** What the operators of a window aggregate are made from. */
export interface WindowPlan {
  readonly name: string;
  readonly keys: readonly string[];
  readonly time: string;
  readonly aggregation: Aggregation;
  /** The step's input as declared. */
  readonly schema: Schema;
}

export const WINDOW_CLOSED = "its window has closed";

/** Turns the cells of closed windows into rows: the key, the window, then the aggregates. */
export class WindowResults {
  readonly accumulators: Accumulators;
  readonly #context: OperatorContext;
  readonly #name: string;
  readonly #results: Results;
  readonly #keys: readonly ColumnWriter[];
  readonly #window: readonly ColumnWriter[];
  readonly #values: readonly ColumnWriter[];
  /** The key and the bounds of a window whose result user code could not give. */
  readonly #failed: Results;

  constructor(context: OperatorContext, { name, keys, aggregation }: WindowPlan, input: Schema) {
    const values = keys.length + WINDOW_FIELDS.length;
    this.accumulators = new Accumulators(aggregation, input);
    this.#context = context;
    this.#name = name;
    this.#results = new Results(context.outputs[0]);
    this.#failed = new Results(context.outputs[0].slice(0, values));
    this.#keys = this.#results.writers.slice(0, keys.length);
    this.#window = this.#results.writers.slice(keys.length, values);
    this.#values = this.#results.writers.slice(values);
  }

  /** Adds the result of an entry's cell, and removes the cell's other entries. Says whether there is room for more. */
  add(cell: Cell, entry: number, start: number, end: number): boolean {
    const { table } = cell;
    const results = this.#results;
    const row = results.next();
    const reason = this.accumulators.attempt(table, row, (at) => this.accumulators.write(cell, this.#values, at));
    if (reason) this.#refuse(table.view, table.keyAt(entry), start, end, reason);
    else {
      decodeAll(table.view, table.keyAt(entry), this.#keys, row);
      writeWindow(this.#window, row, start, end);
      results.keep();
    }
    this.accumulators.drop(cell);
    return !results.full;
  }

  flush(): void {
    if (this.#results.length > 0) this.#context.emit(this.#results.take());
  }

  #refuse(view: DataView, keyAt: number, start: number, end: number, reason: string): void {
    const { writers } = this.#failed;
    const row = this.#failed.next();
    decodeAll(view, keyAt, writers.slice(0, this.#keys.length), row);
    writeWindow(writers.slice(this.#keys.length), row, start, end);
    this.#failed.keep();
    const schema = writers.slice(0, -1).map((writer) => writer.field);
    this.#context.refuse(this.#failed.take(), row, reason, { step: this.#name, schema });
  }
}
