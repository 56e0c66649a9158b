import { takeRows } from "../data/select.ts";
import { allBut, type Step } from "../plan/step.ts";
import { fieldsEncoder } from "../state/keys.ts";
import { NONE } from "../state/table.ts";
import { Words } from "../state/words.ts";

/** Keeps the first row of each key. */
export function dedupeStep(name: string, fields: readonly string[]): Step {
  return {
    kind: "dedupe",
    name,
    reads: fields,
    route: { kind: "key", fields },
    signature: `dedupe by ${fields.join(", ")}`,
    outputs: (input) => [input],
    passes: allBut(),
    create(context) {
      const encoderOf = fieldsEncoder(context.input, fields, "key");
      const key = new Words();
      return {
        push(batch, cursor) {
          const { state } = context;
          if (cursor > 0) return undefined;
          if (state.busy) return { cursor, until: state.busy };
          const encode = encoderOf(batch);
          const rows = new Uint32Array(batch.length);
          let count = 0;
          for (let row = 0; row < batch.length; row++) {
            encode(key.cut(), row);
            const table = state.tableOf(key);
            if (table.find(key) !== NONE) continue;
            table.open(key, 0);
            rows[count++] = row;
          }
          context.emit(count === batch.length ? batch : takeRows(batch, rows.subarray(0, count)));
          const until = state.settle();
          return until && { cursor: batch.length, until };
        },
      };
    },
  };
}
