import { isDeepStrictEqual } from "node:util";
import { exchangeStep } from "../../operators/project.ts";
import {
  consumersOf,
  freshId,
  type Graph,
  LOCAL,
  type Node,
  namesAfter,
  portOf,
  stepNode,
  withSchemas,
} from "../graph.ts";
import type { PlanOptions, Route } from "../plan.ts";

interface Placement {
  /** Where the rows on an edge are, as the route that would leave them there. `spread` stands for anywhere. */
  readonly at: Route;
  /** Rows were repeated while on several workers. They share a rank, so they must meet before they may part. */
  readonly tied: boolean;
}

const OWNER: Route = { kind: "owner" };
const ANYWHERE: Route = { kind: "spread" };

function isOneWorker(route: Route): boolean {
  return route.kind === "key" && route.fields.length === 0;
}

function scatters(route: Route): boolean {
  return route.kind === "spread" || (route.kind === "key" && !isOneWorker(route));
}

/** Whether more than arranging columns is done to the node's rows, there or before they next move. */
function works(graph: Graph, node: Node): boolean {
  if (node.kind !== "step") return false;
  if (node.step.stage?.kind !== "project") return true;
  return consumersOf(graph, node).some((next) => next.route.kind === "local" && works(graph, next));
}

function routeOf(graph: Graph, node: Node, at: Route, { workers, optimize }: PlanOptions): Route {
  const { route } = node;
  if (workers === 1) return LOCAL;
  // Otherwise all that follows a step which runs in one worker would run there too.
  if (route.kind === "local") return isOneWorker(at) && works(graph, node) ? OWNER : LOCAL;
  if (route.kind === "owner") return at.kind === "owner" ? LOCAL : OWNER;
  // The runtime knows by this route that the other workers must be told the step's watermark.
  if (!optimize || isOneWorker(route)) return route;
  // The order of key fields counts, since it decides the key group.
  const idle = route.kind === "spread" ? !works(graph, node) : isDeepStrictEqual(at, route);
  return idle ? LOCAL : route;
}

function after(node: Node, output: number, { at, tied }: Placement): Placement {
  if (node.kind !== "step" || !scatters(at)) return { at, tied: false };
  const fields = at.kind === "key" && namesAfter(node.step, node.outputs[output], output, at.fields);
  return {
    at: fields ? { kind: "key", fields } : ANYWHERE,
    tied: tied || node.step.repeats === true || node.inputs.length > 1,
  };
}

/** Settles each node's route, so that rows move only where they must, and keep their order on any number of workers. */
export function withRoutes(graph: Graph, options: PlanOptions): Graph {
  const placements = new Map<string, Placement[]>();
  const routed: Node[] = [];
  for (const node of graph) {
    const placed = node.inputs.map((port) => (placements.get(port.node) as Placement[])[port.output]);
    const first = placed[0]?.at ?? OWNER;
    const at = placed.every((other) => isDeepStrictEqual(other.at, first)) ? first : ANYWHERE;
    const route = routeOf(graph, node, at, options);
    const inputs = node.inputs.map((port, input) => {
      if (!placed[input].tied || !scatters(route)) return port;
      const gather = stepNode(freshId([...graph, ...routed], `${node.id}:gather`), exchangeStep("gather", OWNER), [
        port,
      ]);
      routed.push(gather);
      return portOf(gather);
    });
    routed.push({ ...node, inputs, route });
    const inside = route.kind === "local" ? { at, tied: placed.some(({ tied }) => tied) } : { at: route, tied: false };
    placements.set(
      node.id,
      node.outputs.map((_, output) => after(node, output, inside)),
    );
  }
  return withSchemas(routed);
}

/** The number of edges on which rows cross workers. */
export function exchanges(routed: Graph): number {
  return routed.reduce((sum, node) => sum + (node.route.kind === "local" ? 0 : node.inputs.length), 0);
}
