import { loopStep } from "../../operators/row-loop.ts";
import {
  consumersOf,
  freshId,
  type Graph,
  type Node,
  namesBefore,
  portOf,
  producerOf,
  type StepNode,
  stepNode,
  withSchemas,
} from "../graph.ts";

/** Puts a copy of the filter on each input of the step before it, if nobody could tell. */
function moved(graph: Graph, filter: StepNode): Graph | undefined {
  const above = producerOf(graph, filter.inputs[0]);
  if (above.kind !== "step" || !above.step.total || consumersOf(graph, above).length > 1) return undefined;
  const reads = namesBefore(above.step, 0, filter.step.reads);
  if (!reads) return undefined;
  const rest = graph.filter((node) => node !== filter);
  const copies: Node[] = [];
  for (const port of above.inputs) {
    const id = freshId([...rest, ...copies], filter.id);
    copies.push(stepNode(id, loopStep({ ...filter.step, reads }), [port], filter.blame));
  }
  return rest.flatMap((node) => {
    if (node === above) return [...copies, { ...above, inputs: copies.map((copy) => portOf(copy)) }];
    return { ...node, inputs: node.inputs.map((port) => (port.node === filter.id ? portOf(above) : port)) };
  });
}

/**
 * Moves each filter up past the steps that give out every row. It stops at one that can refuse or drop a row:
 * the filter would see rows that it was never meant to, and hide that step's dead letters.
 */
export function withEarlyFilters(graph: Graph): Graph {
  for (let current = graph; ; ) {
    let next: Graph | undefined;
    for (const node of current)
      if (node.kind === "step" && node.step.stage?.kind === "filter") next ??= moved(current, node);
    if (!next) return withSchemas(current);
    current = next;
  }
}
