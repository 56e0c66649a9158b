import type { Batch } from "../../data/batch.ts";
import type { DataType, Field, Schema } from "../../data/types.ts";
import type { ColumnWriter } from "../../data/writer.ts";
import { fieldOf, misuse, typeText } from "../../plan/fields.ts";
import type { Table } from "../../state/table.ts";
import { Words } from "../../state/words.ts";

/** The accumulators of one key and window. Their fixed parts are in `view`, and others in entries under `key`. */
export class Cell {
  table!: Table;
  readonly key = new Words();
  /** Where the fixed parts start. */
  at = 0;
  /** The event time of the row being added, or 0. */
  time = 0;
  /** Set if the fixed parts are not in the table. */
  outside: DataView | undefined;

  get view(): DataView {
    return this.outside ?? this.table.view;
  }
}

export type Add = (cell: Cell, row: number) => void;

/** One aggregate in one worker. Its fixed part starts as zeros. */
export interface Accumulator {
  adder(batch: Batch): Add;
  merge(into: Cell, from: Cell): void;
  write(cell: Cell, writer: ColumnWriter, row: number): void;
  /** Removes its entries. */
  drop?(cell: Cell): void;
}

/** An aggregate whose input types are known. */
export interface BoundAggregate {
  /** All that its stored state depends on. */
  readonly text: string;
  readonly result: Omit<Field, "name">;
  /** The size of its fixed part. */
  readonly bytes: number;
  /** Its state is all in the fixed part, and gives the same result however rows are grouped first. */
  readonly combines?: boolean;
  /** It calls user code, which may throw. */
  readonly fallible?: boolean;
  /** It cannot serve session windows. */
  readonly cannotMerge?: boolean;
  /** `offset` is where its fixed part is in a cell, and numbers its entries too. */
  create(input: Schema, offset: number): Accumulator;
}

/** Sums up rows. `Reads` are the fields that it needs, and `Result` tells the type of what it gives. */
export interface Aggregate<Reads extends string = string, Result = unknown> {
  readonly reads: readonly Reads[];
  bind(schema: Schema): BoundAggregate;
  /** Carries the result's type. Never set. */
  readonly result?: Result;
}

/** Null when all values were, which can only be if the field allows gaps. */
export function resultOf(field: Field, type: DataType = field.type): Omit<Field, "name"> {
  return { type, nullable: field.nullable || field.optional, optional: false };
}

export function callText(name: string, schema: Schema, ...fields: string[]): string {
  return `${name}(${fields.map((field) => `${field}: ${typeText(fieldOf(schema, field).type)}`).join(", ")})`;
}

export function unsuited(name: string, field: Field, needs: string): Error {
  return misuse(`${name} needs ${needs}, but ${JSON.stringify(field.name)} is ${typeText(field.type)}.`);
}

/** Leaves out the rows that have no value, as SQL does. */
export function skippingGaps(gaps: Uint8Array | undefined, add: Add): Add {
  return gaps ? (cell, row) => void (gaps[row] || add(cell, row)) : add;
}

export function addCount(view: DataView, at: number, count: number): void {
  view.setFloat64(at, view.getFloat64(at, true) + count, true);
}

/** The key of an accumulator's entry, until the next call. */
export function sideKey(cell: Cell, slot: number): Words {
  return side.cut().pushWords(cell.key).push(slot);
}

const side = new Words();
