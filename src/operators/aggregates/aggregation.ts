import type { Batch } from "../../data/batch.ts";
import { OnceflowError } from "../../data/errors.ts";
import type { Schema } from "../../data/types.ts";
import type { ColumnWriter } from "../../data/writer.ts";
import { isHidden, misuse } from "../../plan/fields.ts";
import { Journal } from "../../state/journal.ts";
import type { Table } from "../../state/table.ts";
import { threw } from "../user-code.ts";
import type { Accumulator, Add, Aggregate, BoundAggregate, Cell } from "./aggregate.ts";

/** Aggregates by the names of their results. */
export type Aggregates<Reads extends string = string> = { readonly [name: string]: Aggregate<Reads> };

/** The aggregates of one step, side by side in a cell. */
export class Aggregation {
  readonly reads: readonly string[];
  /** The results. */
  readonly fields: Schema;
  readonly text: string;
  readonly bytes: number;
  readonly parts: readonly BoundAggregate[];

  /** `taken` are the names of the step's other output fields. */
  constructor(aggregates: Aggregates, schema: Schema, taken: readonly string[]) {
    const entries = Object.entries(aggregates ?? {});
    if (
      entries.length === 0 ||
      entries.some(([, aggregate]) => typeof aggregate?.bind !== "function" || !aggregate.reads)
    ) {
      throw misuse('aggregate takes a name, then aggregates by name, as in { orders: count(), units: sum("qty") }.');
    }
    const clash = entries.find(([name]) => taken.includes(name) || isHidden(name));
    if (clash)
      throw misuse(`The result has a field ${JSON.stringify(clash[0])} already. Name the aggregate otherwise.`);
    this.parts = entries.map(([, aggregate]) => aggregate.bind(schema));
    this.reads = entries.flatMap(([, aggregate]) => aggregate.reads);
    this.fields = entries.map(([name], i) => ({ ...this.parts[i].result, name }));
    this.text = this.parts.map((part) => part.text).join(", ");
    this.bytes = this.parts.reduce((sum, part) => sum + part.bytes, 0);
  }
}

/** The reason of a dead letter for what user code threw. A fault of the engine's is thrown on. */
export function reasonOf(error: unknown): string {
  if (!(error instanceof OnceflowError)) return threw(error);
  if (error.kind !== "usage") throw error;
  return error.message;
}

/** An aggregation at work in one worker. */
export class Accumulators {
  readonly #accumulators: readonly Accumulator[];
  readonly #journal: Journal | undefined;

  constructor({ parts }: Aggregation, input: Schema) {
    let end = 0;
    this.#accumulators = parts.map((part) => {
      end += part.bytes;
      return part.create(input, end - part.bytes);
    });
    this.#journal = parts.some((part) => part.fallible) ? new Journal() : undefined;
  }

  adder(batch: Batch): Add {
    return this.#accumulators
      .map((accumulator) => accumulator.adder(batch))
      .reduce((before, add) => (cell, row) => {
        before(cell, row);
        add(cell, row);
      });
  }

  /** Runs `work`, which changes this table only. If user code throws, it undoes all and gives the reason. */
  attempt(table: Table, row: number, work: (row: number) => void): string | undefined {
    const journal = this.#journal;
    if (!journal) return void work(row);
    journal.begin(table);
    try {
      work(row);
      journal.commit();
    } catch (error) {
      journal.rollBack();
      return reasonOf(error);
    }
  }

  merge(into: Cell, from: Cell): void {
    for (const accumulator of this.#accumulators) accumulator.merge(into, from);
  }

  write(cell: Cell, writers: readonly ColumnWriter[], row: number): void {
    for (let i = 0; i < writers.length; i++) this.#accumulators[i].write(cell, writers[i], row);
  }

  drop(cell: Cell): void {
    for (const accumulator of this.#accumulators) accumulator.drop?.(cell);
  }
}
