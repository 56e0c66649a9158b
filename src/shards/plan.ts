import { bytes } from "../data/formats/raw/raw.ts";
import { LOCAL } from "../plan/graph.ts";
import { withPlaces } from "../plan/places.ts";
import type { OperatorNode, Plan, PlanNode, PlanOptions } from "../plan/plan.ts";
import { lower, planned } from "../plan/planner.ts";
import type { Sink } from "../sinks/sink.ts";
import type { Source, SourceSession } from "../sources/source.ts";
import type { Layout } from "./layout.ts";
import { cannotShard, cutForShard, holdOf } from "./placement.ts";
import { PARTITION, receiver, type Shuffle, sender, VALUE } from "./steps/shuffle.ts";
import { homeOf, shuffleEnds } from "./topics.ts";

/** Which shard a plan is for. Plain data. */
export interface Seat {
  readonly pipeline: string;
  readonly layout: Layout;
  readonly shard: number;
}

/** How a shard connects, which only its main thread does. */
export interface Wiring {
  source(source: Source): Source;
  sink(sink: Sink): Sink;
  /** The session by which it hears of the other shards. */
  peers(signal: AbortSignal): SourceSession;
}

/** The id of the source that has no records, and tells a shard of the others. */
export const PEERS = "shards";

/** Throws for what cannot be right across shards. */
export function requireShardable({ nodes }: Plan): void {
  for (const node of nodes) {
    if (node.kind === "source" && !("kafka" in node.source))
      throw cannotShard(`Shards divide the partitions of Kafka topics, and the source ${node.id} is none.`);
    if (node.kind === "operator" && node.label === "sort")
      throw cannotShard(`The sort ${node.id} needs all rows in one place.`, "Run it without --shards.");
    if (node.kind !== "sink") continue;
    const { sink, name, reloads } = node.target;
    if (reloads) throw cannotShard(`Each shard commits on its own, so ${name} cannot be replaced in one transaction.`);
    if (!sink.shardable) throw cannotShard(`The target ${sink.kind}:${name} takes rows from one process at a time.`);
  }
}

/** A shuffle is a follower that writes a topic, and a source that reads this shard's partition of it. */
function halves(
  node: OperatorNode,
  shuffle: Shuffle,
  { source, target }: ReturnType<typeof shuffleEnds>,
  first: number,
): PlanNode[] {
  const from = (offset: number) => [{ node: first + offset, output: 0 }] as const;
  return [
    {
      ...node,
      id: `${node.id}:send`,
      label: "send",
      outputs: [[PARTITION, VALUE]],
      signature: "the last watermark that it sent",
      create: (context) => sender(context, shuffle),
    },
    { kind: "sink", id: `${node.id}:write`, inputs: from(0), route: LOCAL, target },
    { kind: "source", id: source.id, source, outputs: [[VALUE]] },
    { ...node, inputs: from(2), ownClock: true, create: (context) => receiver(context, shuffle) },
  ];
}

/** The plan of one shard of a pipeline. */
export function shardPlan(whole: Plan, options: PlanOptions, seat: Seat, wiring?: Wiring): Plan {
  requireShardable(whole);
  const { pipeline, layout, shard } = seat;
  const wired = <Part extends { readonly kind: string; source?: Source; target?: { sink: Sink } }>(
    node: Part,
  ): Part => {
    if (wiring && node.source) return { ...node, source: wiring.source(node.source) };
    return wiring && node.target ? { ...node, target: { ...node.target, sink: wiring.sink(node.target.sink) } } : node;
  };
  const { graph, shuffles } = cutForShard((whole.declared ?? []).map(wired), layout, shard, options.optimize);
  const uncut = lower(whole.name, planned(graph, options)).nodes;
  const holds = new Map(uncut.map((node) => [holdOf(node.id), node]));
  const peers: Source = {
    id: PEERS,
    format: bytes(),
    metadata: [],
    floodScope: "source",
    internal: true,
    connect: async ({ signal }) => (wiring as Wiring).peers(signal),
    unpacker: async () => () => [],
    origin: () => PEERS,
  };
  const nodes: PlanNode[] = [{ kind: "source", id: PEERS, source: peers, outputs: [[]] }];
  const moved: number[] = [];
  for (const old of uncut) {
    const inputs = old.kind === "source" ? [] : old.inputs.map((edge) => ({ ...edge, node: moved[edge.node] }));
    const node = (old.kind === "source" ? old : { ...old, inputs }) as PlanNode;
    const shuffle = shuffles.get(node.id);
    // With `time`, the engine tells a step what was heard, and stores its clock.
    const clock = holds.get(node.id) as OperatorNode | undefined;
    if (!shuffle) nodes.push(clock ? ({ ...node, time: clock.time } as PlanNode) : node);
    else {
      const ends = shuffleEnds(homeOf(whole), pipeline, layout, node.id);
      nodes.push(...halves(node as OperatorNode, shuffle, ends, nodes.length).map(wired));
    }
    moved.push(nodes.length - 1);
  }
  return withPlaces({ ...whole, nodes, layout: JSON.stringify(layout) }, graph);
}
