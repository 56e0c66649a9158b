import { CHANGE, UPSERT } from "../data/change.ts";
import { rowsWhere } from "../data/patch.ts";
import { indexOf } from "../plan/fields.ts";
import { allBut, type Step } from "../plan/step.ts";
import { assemble, slotsOf, unlessAll } from "./output.ts";

/** Makes plain rows of a stream of changes. */
export function withoutDeletesStep(): Step {
  return {
    kind: "withoutDeletes",
    detail: "",
    reads: [CHANGE.name],
    outputs: (input) => [input.filter(({ name }) => name !== CHANGE.name)],
    passes: allBut(),
    rowwise: true,
    narrows: true,
    endsChanges: true,
    create(context) {
      const index = indexOf(context.input, CHANGE.name);
      const slots = slotsOf(context.outputs[0], context.input);
      return {
        push(batch) {
          const changes = batch.columns[index].values as Int32Array;
          const rows = rowsWhere(batch.length, (row) => changes[row] === UPSERT);
          if (rows.length > 0) context.emit(assemble(slots, batch, unlessAll(batch, rows, rows.length)));
          return undefined;
        },
      };
    },
  };
}
