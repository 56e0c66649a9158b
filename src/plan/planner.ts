import type { Graph } from "./graph.ts";
import type { Plan, PlanNode, PlanOptions } from "./plan.ts";
import { withCombiners } from "./rewrites/combine.ts";
import { withEarlyFilters } from "./rewrites/filters.ts";
import { withFusedLoops } from "./rewrites/fuse.ts";
import { withHoistedExchanges } from "./rewrites/hoist.ts";
import { withFittedFields } from "./rewrites/prune.ts";
import { withRoutes } from "./rewrites/routes.ts";

/** The graph as it will run. */
export function planned(declared: Graph, options: PlanOptions): Graph {
  if (!options.optimize) return withFittedFields(withRoutes(declared, options), false);
  const arranged = withCombiners(withHoistedExchanges(withEarlyFilters(declared), options), options);
  return withFusedLoops(withFittedFields(withRoutes(arranged, options), true));
}

/** A planned graph in the runtime's terms. */
export function lower(name: string, graph: Graph): Plan {
  const indexes = new Map(graph.map((node, index) => [node.id, index]));
  const nodes = graph.map((node): PlanNode => {
    const { id, route, outputs } = node;
    const inputs = node.inputs.map((port) => ({ node: indexes.get(port.node) as number, output: port.output }));
    if (node.kind === "source") return { kind: "source", id, source: node.source, outputs: [outputs[0]] };
    if (node.kind === "sink") return { kind: "sink", id, inputs: [inputs[0]], route, target: node.target };
    const { step, blame } = node;
    const { signature } = step;
    return {
      kind: "operator",
      id,
      step: blame,
      parts: node.parts?.map((part) => part.blame),
      links: node.parts,
      label: step.kind,
      keys: step.route?.kind === "key" ? step.route.fields : undefined,
      time: step.kind === "eventTime" ? (step.time as string) : undefined,
      sifts: step.kind === "dedupe",
      inputs,
      route,
      outputs,
      signature,
      ownClock: signature !== undefined && step.time !== undefined,
      create: (context) => step.create(context),
    };
  });
  return { name, nodes };
}
