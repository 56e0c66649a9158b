import { isDeepStrictEqual } from "node:util";
import { CHANGE, hasChanges } from "../data/change.ts";
import type { Schema } from "../data/types.ts";
import type { Target } from "../sinks/sink.ts";
import type { Source } from "../sources/source.ts";
import { misuse } from "./fields.ts";
import { type Graph, type Port, producerOf } from "./graph.ts";
import type { Step } from "./step.ts";

// Deletes and truncates have few fields or none, so most steps would lose or misread them. These checks refuse that.

const ESCAPE = "To leave deletes and truncates out on purpose, call withoutDeletes() first.";

export function checkSourceChanges({ id, format, metadata }: Source): void {
  if (!hasChanges(metadata) && (format.changes || !hasChanges(format.schema))) return;
  throw misuse(`Source ${id} has a field named ${CHANGE.name}, which would be read as the kind of a change.`);
}

export function checkStepChanges(step: Step, input: Schema, outputs: readonly Schema[]): void {
  if (hasChanges(input)) {
    if (step.endsChanges) return;
    if (!step.stage)
      throw misuse(`${step.kind} cannot take a stream of changes, since it would misread deletes. ${ESCAPE}`);
    if (hasChanges(outputs[0]) && step.passes(CHANGE.name, 0) === CHANGE.name) return;
    throw misuse(`After ${step.kind} with no ${CHANGE.name} of its own, deletes would look like rows. ${ESCAPE}`);
  }
  const made = outputs.flat().find(({ name }) => name === CHANGE.name);
  if (!made || (step.stage?.kind === "derive" && isDeepStrictEqual(made, CHANGE))) return;
  throw misuse(`A field named ${CHANGE.name} is the kind of a change. Only derive can make it, as t.int32().`);
}

/** Whether a derive that deletes pass by writes this field, which they then lack. */
function isDerived(graph: Graph, port: Port, field: string): boolean {
  const node = producerOf(graph, port);
  if (node.kind !== "step" || !hasChanges(node.input)) return false;
  const before = node.step.passes(field, port.output);
  return before === undefined || node.inputs.some((input) => isDerived(graph, input, before));
}

export function checkTargetChanges(graph: Graph, port: Port, target: Target): void {
  const name = `${target.sink.kind}:${target.name}`;
  if (!target.changes) {
    throw misuse(
      `${name} would store deletes as rows. A table needs the mode "upsert" for them, and a topic or plugin a key. ${ESCAPE}`,
    );
  }
  const derived = target.changes.key?.find((field) => isDerived(graph, port, field));
  if (derived === undefined) return;
  throw misuse(`The key of ${name} has ${JSON.stringify(derived)}, which a derive writes, so deletes would lack it.`);
}
