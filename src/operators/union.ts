import { listed, misuse, namesOf, visible } from "../plan/fields.ts";
import type { Flow, Step } from "../plan/step.ts";
import { projection } from "./project.ts";

/** The runtime merges a step's inputs and the planner lines up their fields, so the operator has nothing left to do. */
export function unionStep(flows: readonly Flow[]): Step {
  const names = flows.flatMap((flow) => (flow ? [namesOf(visible(flow.schema))] : []));
  const odd = [...new Set(names.flat())].filter((name) => !names.every((some) => some.includes(name)));
  if (odd.length > 0) {
    throw misuse(
      `The streams of a union must have the same fields, but not all have ${listed(odd)}. Use select or derive.`,
    );
  }
  // Rows of one origin from different inputs have an order only while they are on one worker.
  return projection("union", "", (input) => input, { route: { kind: "owner" } });
}
