import { allBut, type Step } from "../plan/step.ts";
import { loopStep } from "./row-loop.ts";
import { calling, type RowFunction, type StepOptions } from "./user-code.ts";

export function filterStep(reads: readonly string[], test: RowFunction, options: StepOptions): Step {
  const step = calling("filter", reads, test, options);
  return loopStep({
    ...step,
    detail: step.reads.join(", "),
    outputs: (input) => [input],
    passes: allBut(),
    stage: { kind: "filter", names: step.reads, call: test },
  });
}
