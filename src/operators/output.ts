import type { Batch, Column } from "../data/batch.ts";
import { absentColumn } from "../data/patch.ts";
import { takeColumn, takeRows } from "../data/select.ts";
import type { Field, Schema } from "../data/types.ts";
import { indexOf, namesOf } from "../plan/fields.ts";
import type { Operator } from "./operator.ts";

/** An operator that can give more than it takes pauses after about this much. */
export const OUTPUT_BYTES = 2 * 1024 * 1024;

/** Where an output column comes from: the input, what the operator made, or nowhere, which leaves it absent. */
export type Slot =
  { readonly from: "input" | "made"; readonly index: number } | { readonly from: "gap"; readonly field: Field };

/** The slots of an output whose fields keep their names. */
export function slotsOf(output: Schema, input: Schema, made: Schema = []): Slot[] {
  const names = namesOf(made);
  return output.map(({ name }) =>
    names.includes(name)
      ? { from: "made", index: names.indexOf(name) }
      : { from: "input", index: indexOf(input, name) },
  );
}

/** Some rows of a batch beside the columns made for them. With no `rows` it is all of them, and nothing is copied. */
export function assemble(
  slots: readonly Slot[],
  batch: Batch,
  rows: Uint32Array | undefined,
  made: readonly Column[] = [],
): Batch {
  const frame = rows ? takeRows({ ...batch, columns: [] }, rows) : batch;
  const columns = slots.map((slot) => {
    if (slot.from === "gap") return absentColumn(slot.field, frame.length);
    if (slot.from === "made") return made[slot.index];
    return rows ? takeColumn(batch.columns[slot.index], rows) : batch.columns[slot.index];
  });
  return { ...frame, columns };
}

/** For `assemble`: rising rows with no repeats, or undefined if that is all of them. */
export function unlessAll(batch: Batch, rows: Uint32Array, count: number): Uint32Array | undefined {
  return count === batch.length ? undefined : rows.subarray(0, count);
}

/** Work that can stop: it yields to let its output drain, or yields something to wait for, or its `Pause.row`. */
export type Work = Generator<Promise<unknown> | number | undefined, void, undefined>;

/** Turns work into pauses. The generator holds the place, and the cursor counts its stops. */
export function pausing(start: (batch: Batch) => Work): Operator {
  let work: Work;
  return {
    push(batch, cursor) {
      if (cursor === 0) work = start(batch);
      const { done, value } = work.next();
      if (done) return undefined;
      return typeof value === "number" ? { cursor: cursor + 1, row: value } : { cursor: cursor + 1, until: value };
    },
  };
}
