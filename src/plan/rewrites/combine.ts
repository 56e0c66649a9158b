import { freshId, type Graph, portOf, stepNode, withSchemas } from "../graph.ts";
import type { PlanOptions } from "../plan.ts";
import { withRoutes } from "./routes.ts";

/** Splits each step that can be split, if fewer rows then cross an exchange, or if that saves work. */
export function withCombiners(graph: Graph, options: PlanOptions): Graph {
  const exchanged = new Set(withRoutes(graph, options).flatMap((node) => (node.route.kind === "key" ? node.id : [])));
  return withSchemas(
    graph.flatMap((node) => {
      if (node.kind !== "step" || !node.step.split) return node;
      if (!exchanged.has(node.id) && (!node.step.split.savesWork || options.debug)) return node;
      const combine = stepNode(freshId(graph, `${node.id}:combine`), node.step.split.combine, node.inputs, node.blame);
      return [combine, stepNode(node.id, node.step.split.final, [portOf(combine)], node.blame)];
    }),
  );
}
