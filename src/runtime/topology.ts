import type { Destination } from "../checkpoint/destination.ts";
import type { Plan, PlanNode } from "../plan/plan.ts";
import type { Source } from "../sources/source.ts";

/** Where the rows of one turn can be: with the piece's owner, with the holder of key group 0, or anywhere. */
export type Location = "owner" | "first" | "any";

export interface Placement {
  readonly location: Location;
  /** It runs in one worker only, so the others learn its watermark from there. */
  readonly single: boolean;
  /** The ids of the sources that feed it. */
  readonly sources: readonly string[];
  /** The nearest sources and steps upstream that set a watermark. Nodes with equal clocks have equal watermarks. */
  readonly clock: string;
}

function place(node: PlanNode, index: number, earlier: readonly Placement[]): Placement {
  if (node.kind === "source") return { location: "owner", single: false, sources: [node.source.id], clock: `${index}` };
  const inputs = node.inputs.map((edge) => earlier[edge.node]);
  const { route } = node;
  const single = route.kind === "key" && route.fields.length === 0;
  const inherited = inputs.every(({ location }) => location === inputs[0].location) ? inputs[0].location : "any";
  const routed = { local: inherited, owner: "owner", spread: "any", key: single ? "first" : "any" } as const;
  const ownClock = node.kind === "operator" && node.ownClock;
  return {
    location: routed[route.kind],
    single,
    sources: [...new Set(inputs.flatMap(({ sources }) => sources))],
    clock: ownClock ? `${index}` : [...new Set(inputs.map(({ clock }) => clock))].sort().join(),
  };
}

export function placementsOf(plan: Plan): Placement[] {
  const placements: Placement[] = [];
  for (const [index, node] of plan.nodes.entries()) placements.push(place(node, index, placements));
  return placements;
}

/** Whether a sink has asked for no more of what this source feeds it, until other sources have caught up. */
export function isHeldUp({ nodes }: Plan, destinations: readonly Destination[], { id }: Source): boolean {
  const fed = (node: PlanNode): boolean =>
    node.kind === "source" ? node.source.id === id : node.inputs.some((edge) => fed(nodes[edge.node]));
  return destinations.some(({ session, steps }) => session.heldUp?.().some((input) => fed(steps[input])));
}

/** All of a plan but its functions and connections, to check that every thread built the same one. */
export function outlineOf(plan: Plan): string {
  return JSON.stringify(
    plan.nodes.map((node) => {
      if (node.kind === "source") return [node.id, node.source.id, node.outputs];
      if (node.kind === "sink") return [node.id, node.inputs, node.route, node.target.name];
      return [node.id, node.inputs, node.route, node.outputs, node.signature];
    }),
  );
}
