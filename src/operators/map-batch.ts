import type { RecordBatch, Table } from "apache-arrow";
import type { Batch, Column } from "../data/batch.ts";
import { messageOf } from "../data/errors.ts";
import { rowRange } from "../data/select.ts";
import type { Shape } from "../data/t.ts";
import type { Schema } from "../data/types.ts";
import { fieldOf, namesOf, withFields } from "../plan/fields.ts";
import { allBut, type Step } from "../plan/step.ts";
import type { Operator, OperatorContext } from "./operator.ts";
import { assemble, pausing, slotsOf, unlessAll, type Work } from "./output.ts";
import { calling, returned, type StepOptions, threw, writing } from "./user-code.ts";

export type BatchFunction = (table: Table) => Table | RecordBatch;

type Arrow = typeof import("../data/arrow.ts");

function mapBatch(reads: readonly string[], writes: Schema, map: BatchFunction, context: OperatorContext): Operator {
  const seen = reads.map((name) => fieldOf(context.input, name));
  const seenSlots = slotsOf(seen, context.input);
  const slots = slotsOf(context.outputs[0], context.input, writes);
  let arrow: Arrow | undefined;

  /** The new columns, or the reason why there are none. */
  function attempt({ toArrow, fromArrow }: Arrow, batch: Batch, rows: Uint32Array): readonly Column[] | string {
    // Always a copy: an Arrow vector can be changed in place, and other steps share these columns.
    const table = toArrow(seen, assemble(seenSlots, batch, rows));
    let result: Table | RecordBatch;
    try {
      result = map(table);
    } catch (error) {
      return threw(error);
    }
    if (typeof result?.numRows !== "number") return returned(result, "an Arrow Table or RecordBatch");
    if (result.numRows !== rows.length) return "The function must return one row for each that it is given.";
    try {
      return fromArrow(writes, result).columns;
    } catch (error) {
      return messageOf(error);
    }
  }

  /** A failure does not say which row is at fault, so the rows are halved until it is alone. */
  function* mapped(loaded: Arrow, batch: Batch, start: number, end: number): Work {
    const rows = rowRange(start, end);
    const made = attempt(loaded, batch, rows);
    if (typeof made !== "string") context.emit(assemble(slots, batch, unlessAll(batch, rows, rows.length), made));
    else if (rows.length === 1) context.refuse(batch, start, made);
    else {
      const middle = (start + end) >>> 1;
      yield* mapped(loaded, batch, start, middle);
      yield;
      yield* mapped(loaded, batch, middle, end);
    }
  }

  return pausing(function* (batch) {
    // Arrow is slow to load, and most pipelines never need it.
    if (!arrow) {
      yield import("../data/arrow.ts").then((module) => {
        arrow = module;
      });
    }
    if (batch.length > 0) yield* mapped(arrow as Arrow, batch, 0, batch.length);
  });
}

export function mapBatchStep(reads: readonly string[], shape: Shape, map: BatchFunction, options: StepOptions): Step {
  const step = calling("mapBatch", reads, map, options);
  const { writes, detail } = writing("mapBatch", step.reads, shape);
  return {
    ...step,
    detail,
    outputs: (input) => [withFields(input, writes)],
    passes: allBut(namesOf(writes)),
    create: (context) => mapBatch(step.reads, writes, map, context),
  };
}
