import type { Pipeline, PlanNode } from "../plan/plan.ts";
import type { Target } from "../sinks/sink.ts";
import type { Source } from "../sources/source.ts";

export interface Connectors {
  source(original: Source): Source;
  target(original: Target): Target;
}

/** The same steps between other connectors. A stand-in source must have the fields of the original. */
export function withConnectors(pipeline: Pipeline, connectors: Connectors): Pipeline {
  const swap = (node: PlanNode): PlanNode => {
    if (node.kind === "source") return { ...node, source: connectors.source(node.source) };
    return node.kind === "sink" ? { ...node, target: connectors.target(node.target) } : node;
  };
  return {
    name: pipeline.name,
    plan(params, options) {
      const plan = pipeline.plan(params, options);
      return { ...plan, nodes: plan.nodes.map(swap) };
    },
  };
}
