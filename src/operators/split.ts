import { listed, misuse, repeated } from "../plan/fields.ts";
import { allBut, type Step } from "../plan/step.ts";
import type { Operator, OperatorContext } from "./operator.ts";
import { assemble, slotsOf, unlessAll } from "./output.ts";
import { calling, type RowFunction, returned, rowMaker, type StepOptions, threw } from "./user-code.ts";

function split(
  reads: readonly string[],
  branches: readonly string[],
  pick: RowFunction,
  context: OperatorContext,
): Operator {
  const rowAt = rowMaker(context.input, reads);
  const outputs = new Map<unknown, number>(branches.map((branch, output) => [branch, output]));
  const slots = context.outputs.map((schema) => slotsOf(schema, context.input));
  const { halt } = context;
  return {
    push(batch, cursor) {
      const picked = branches.map((): number[] => []);
      let row = cursor;
      for (; row < batch.length && !halt?.due(row - cursor); row++) {
        let reason: string | undefined;
        try {
          const branch = pick(rowAt(batch.columns, row));
          const output = outputs.get(branch);
          if (output === undefined) reason = returned(branch, `one of ${listed(branches)}`);
          else picked[output].push(row);
        } catch (error) {
          reason = threw(error);
        }
        if (reason !== undefined) context.refuse(batch, row, reason);
      }
      picked.forEach((rows, output) => {
        if (rows.length === 0) return;
        context.emit(assemble(slots[output], batch, unlessAll(batch, new Uint32Array(rows), rows.length)), output);
      });
      return row < batch.length ? { cursor: row, row } : undefined;
    },
  };
}

export function splitStep(
  reads: readonly string[],
  branches: readonly string[],
  pick: RowFunction,
  options: StepOptions,
): Step {
  const step = calling("split", reads, pick, options);
  if (!Array.isArray(branches) || branches.length === 0 || repeated(branches) !== undefined) {
    throw misuse('split takes the names of its branches, each once, as in ["small", "large"].');
  }
  return {
    ...step,
    detail: `${step.reads.join(", ")} -> ${branches.join(" | ")}`,
    outputs: (input) => branches.map(() => input),
    passes: allBut(),
    create: (context) => split(step.reads, branches, pick, context),
  };
}
