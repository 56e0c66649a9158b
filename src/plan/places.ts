import { crc32 } from "node:zlib";
import { PATH, typeText } from "./fields.ts";
import type { Graph } from "./graph.ts";
import { inputSchema, leadingTo, type OperatorNode, type Plan, stepsIn } from "./plan.ts";
import { takesRecords } from "./reentry.ts";

/**
 * A node's input is the planner's choice, so a row that one plan stored may mean something else to another. This is
 * equal if the same steps have run, and the same fields are wanted. Undefined if a row cannot go in by itself.
 */
function placeOf(plan: Plan, declared: Graph, node: OperatorNode): string | undefined {
  const input = inputSchema(plan, node);
  const own = stepsIn(node);
  const halved = plan.nodes.some((other) => other !== node && stepsIn(other).some((id) => own.includes(id)));
  // A child needs its parent's turn, and a join tells its sides by their inputs.
  if (halved || node.inputs.length > 1 || input.some(({ name }) => name.startsWith(PATH))) return undefined;
  const before = [...leadingTo(plan, [node.id])].flatMap((at) =>
    plan.nodes[at] === node ? [] : stepsIn(plan.nodes[at]),
  );
  const run = declared.map(({ id }) => id).filter((id) => before.includes(id));
  const fields = input.map(({ name, type }) => [name, typeText(type)]);
  return crc32(JSON.stringify([run.sort(), fields])).toString(16);
}

/** Marks the nodes whose letters hold rows, since their records could not be sent to them again. */
export function withPlaces(plan: Plan, declared: Graph): Plan {
  const nodes = plan.nodes.map((node) => {
    const steps = declared.filter(({ id }) => stepsIn(node).includes(id));
    if (node.kind === "source" || steps.every((step) => takesRecords(declared, step))) return node;
    return { ...node, place: node.kind === "sink" ? "" : placeOf(plan, declared, node) };
  });
  return { ...plan, nodes, declared };
}
