import { canShareLoop, rowLoop } from "../../operators/row-loop.ts";
import { consumersOf, type Graph, type Node, producerOf, type StepNode } from "../graph.ts";
import { only, type Step } from "../step.ts";

function partsOf(node: Node): readonly StepNode[] {
  if (node.kind !== "step") return [];
  return node.parts ?? (node.step.stage ? [node] : []);
}

function fusedStep(parts: readonly StepNode[]): Step {
  return {
    kind: "loop",
    reads: [],
    outputs: () => parts[parts.length - 1].outputs,
    passes: only(),
    create: (context) => rowLoop(parts, context),
  };
}

/** Makes one loop of each chain of row stages, so that no batch is made between them. It is the last rewrite. */
export function withFusedLoops(graph: Graph): Graph {
  let fused: Node[] = [];
  for (const node of graph) {
    const joins = node.kind === "step" && node.step.stage && node.inputs.length === 1 && node.route.kind === "local";
    const above = joins ? producerOf(fused, node.inputs[0]) : undefined;
    if (joins && above && partsOf(above).length > 0 && consumersOf(graph, above).length === 1) {
      const parts = [...partsOf(above), node];
      if (canShareLoop(parts)) {
        const { inputs, route, input } = above;
        fused = [
          ...fused.filter((other) => other !== above),
          { ...node, inputs, route, input, parts, step: fusedStep(parts) },
        ];
        continue;
      }
    }
    fused.push(node);
  }
  return fused;
}
