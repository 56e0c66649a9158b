import type { Shape } from "../data/t.ts";
import { MAX_RECORD_BYTES, type Schema } from "../data/types.ts";
import { namesOf, withFields } from "../plan/fields.ts";
import { allBut, type Step } from "../plan/step.ts";
import { expand } from "./expand.ts";
import type { Operator, OperatorContext } from "./operator.ts";
import { OUTPUT_BYTES, pausing, slotsOf } from "./output.ts";
import {
  calling,
  type ResultWriter,
  type RowFunction,
  resultWriter,
  returned,
  rowMaker,
  type StepOptions,
  threw,
  writing,
} from "./user-code.ts";

/** One row's results are held until the last, since a failure takes them all back. So they need a limit. */
function writeAll(writer: ResultWriter, results: unknown): string | undefined {
  if (typeof results !== "object" || results === null || !(Symbol.iterator in results)) {
    return returned(results, "an array or another iterable of objects");
  }
  const limit = writer.weight + MAX_RECORD_BYTES;
  for (const result of results as Iterable<unknown>) {
    const reason = writer.push(result);
    if (reason !== undefined) return reason;
    if (writer.weight > limit) return `The function gave more than ${MAX_RECORD_BYTES >> 20} MiB for one row.`;
  }
  return undefined;
}

function flatMap(reads: readonly string[], writes: Schema, make: RowFunction, context: OperatorContext): Operator {
  const rowAt = rowMaker(context.input, reads);
  const writer = resultWriter(writes);
  const { halt } = context;
  const slots = slotsOf(context.outputs[0], context.input, writes);
  return pausing(function* (batch) {
    for (let row = 0; row < batch.length; ) {
      const parents: number[] = [];
      for (const start = row; row < batch.length && writer.weight < OUTPUT_BYTES && !halt?.due(row - start); row++) {
        let reason: string | undefined;
        try {
          reason = writeAll(writer, make(rowAt(batch.columns, row)));
        } catch (error) {
          reason = threw(error);
        }
        if (reason !== undefined) {
          writer.truncate(parents.length);
          context.refuse(batch, row, reason);
        }
        while (parents.length < writer.length) parents.push(row);
      }
      yield* expand(context, slots, batch, new Uint32Array(parents), writer.finish());
      if (row < batch.length) yield row;
    }
  });
}

export function flatMapStep(reads: readonly string[], shape: Shape, make: RowFunction, options: StepOptions): Step {
  const step = calling("flatMap", reads, make, options);
  const { writes, detail } = writing("flatMap", step.reads, shape);
  return {
    ...step,
    detail,
    outputs: (input) => [withFields(input, writes)],
    passes: allBut(namesOf(writes)),
    repeats: true,
    create: (context) => flatMap(step.reads, writes, make, context),
  };
}
