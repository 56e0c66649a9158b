import { exchangeStep } from "../../operators/project.ts";
import {
  freshId,
  type Graph,
  LOCAL,
  type Node,
  namesBefore,
  type Port,
  portOf,
  producerOf,
  samePort,
  stepNode,
  withSchemas,
} from "../graph.ts";
import type { PlanOptions } from "../plan.ts";
import { exchanges, withRoutes } from "./routes.ts";

/** A place where rows could be sent to their key's worker ahead of time. */
interface Candidate {
  readonly port: Port;
  readonly fields: readonly string[];
  /** The ids of the steps from there down to the keyed ones, which then run where the key is. */
  readonly below: Set<string>;
}

/** The places above a keyed step that its key comes from unchanged, nearest first. */
function candidatesOf(graph: Graph, keyed: Node): Candidate[] {
  // One key would put all the work on one worker, and a step that combines first sends fewer rows than this would.
  if (keyed.kind !== "step" || keyed.route.kind !== "key" || keyed.route.fields.length === 0 || keyed.step.split)
    return [];
  return keyed.inputs.flatMap((start) => {
    const found: Candidate[] = [];
    const below = [keyed.id];
    let fields: readonly string[] | undefined = keyed.route.kind === "key" ? keyed.route.fields : undefined;
    for (let port = start; fields; ) {
      found.push({ port, fields, below: new Set(below) });
      const above = producerOf(graph, port);
      if (above.kind !== "step" || !above.step.rowwise || above.inputs.length > 1) break;
      if (above.route.kind !== "local" && above.route.kind !== "spread") break;
      fields = namesBefore(above.step, port.output, fields);
      below.push(above.id);
      port = above.inputs[0];
    }
    return found;
  });
}

function candidates(graph: Graph): Candidate[] {
  const merged = new Map<string, Candidate>();
  for (const candidate of graph.flatMap((node) => candidatesOf(graph, node))) {
    const key = JSON.stringify([candidate.port.node, candidate.port.output, candidate.fields]);
    const below = new Set([...(merged.get(key)?.below ?? []), ...candidate.below]);
    merged.set(key, { ...candidate, below });
  }
  return [...merged.values()];
}

function hoisted(graph: Graph, { port, fields, below }: Candidate): Graph {
  const id = freshId(graph, `repartition(${fields.join(", ")})`);
  const exchange = stepNode(id, exchangeStep("repartition", { kind: "key", fields }), [port]);
  return withSchemas(
    graph.flatMap((node) => {
      if (node.id === port.node) return [node, exchange];
      if (!below.has(node.id)) return node;
      const inputs = node.inputs.map((input) => (samePort(input, port) ? portOf(exchange) : input));
      return { ...node, inputs, route: node.route.kind === "spread" ? LOCAL : node.route };
    }),
  );
}

/** Repartitions early wherever one exchange then does the work of several. */
export function withHoistedExchanges(graph: Graph, options: PlanOptions): Graph {
  const cost = (of: Graph) => exchanges(withRoutes(of, options));
  let best = graph;
  let least = cost(graph);
  for (const candidate of candidates(graph)) {
    const tried = hoisted(graph, candidate);
    const count = cost(tried);
    if (count < least) [best, least] = [tried, count];
  }
  return best === graph ? graph : withHoistedExchanges(best, options);
}
