import { allOptional, hasChanges } from "../data/change.ts";
import type { Shape } from "../data/t.ts";
import { namesOf, withFields } from "../plan/fields.ts";
import { allBut, type Step } from "../plan/step.ts";
import { loopStep } from "./row-loop.ts";
import { calling, type RowFunction, type StepOptions, writing } from "./user-code.ts";

export interface DeriveOptions extends StepOptions {
  /**
   * Promises that the function has no effects and never fails, which lets the planner run a later filter first
   * and so skip it. If it does fail, the run stops and makes no dead letter.
   */
  readonly infallible?: boolean;
}

export function deriveStep(reads: readonly string[], shape: Shape, make: RowFunction, options: DeriveOptions): Step {
  const step = calling("derive", reads, make, options);
  const { writes, detail } = writing("derive", step.reads, shape);
  return loopStep({
    ...step,
    detail,
    outputs: (input) => [withFields(input, hasChanges(input) ? allOptional(writes) : writes)],
    passes: allBut(namesOf(writes)),
    total: options.infallible,
    stage: { kind: "derive", names: step.reads, call: make, writes },
  });
}
