import type { Operator, OperatorContext } from "../../operators/operator.ts";
import { allBut, type Step } from "../../plan/step.ts";
import { Watermarks } from "./watermarks.ts";

function hold(context: OperatorContext, floor: number): Operator {
  const slowest = new Watermarks(context, 1, floor);
  let heard = -Infinity;
  const operator = slowest.operator({
    rows(batch) {
      const cap = slowest.least;
      context.emit({ ...batch, watermarks: batch.watermarks?.map((mark) => Math.min(mark, cap)) });
      return batch.length;
    },
    now(input) {
      slowest.raise(0, Math.min(input, heard));
      return input;
    },
    watermark: () => slowest.least,
  });
  return {
    ...operator,
    hear(watermark) {
      heard = watermark;
    },
    clock: () => ({ watermark: slowest.least, newest: slowest.least, reach: slowest.least }),
  };
}

/**
 * Keeps event time at that of the slowest shard, as a shuffle does. Without it one shard could close a window that
 * another still fills, and no watermark would be right for both once `reshard` had mixed their keys.
 */
export function holdStep(time: string, floor: number): Step {
  return {
    kind: "hold",
    reads: [time],
    outputs: (input) => [input],
    passes: allBut(),
    route: { kind: "key", fields: [] },
    signature: "the watermark of the slowest shard",
    time,
    create: (context) => hold(context, floor),
  };
}
