import { isDeepStrictEqual } from "node:util";
import { invariant, OnceflowError } from "../data/errors.ts";
import { PATH } from "../plan/fields.ts";
import {
  type Graph,
  type Node,
  namesAfter,
  type Port,
  portOf,
  producerOf,
  type StepNode,
  stepNode,
  upstreamOf,
  withSchemas,
} from "../plan/graph.ts";
import { allBut, type Step } from "../plan/step.ts";
import type { KafkaSource } from "../sources/kafka/kafka.ts";
import { type Layout, own, type Pin } from "./layout.ts";
import { checkStep } from "./steps/check.ts";
import { holdStep } from "./steps/hold.ts";
import type { Shuffle } from "./steps/shuffle.ts";

/** Which shard has a row: the one that holds the key group of some fields, or the partition of one. Undefined: any. */
type Place = { readonly fields: readonly string[]; readonly by: Omit<Pin, "field"> | "group" } | undefined;

export const isClock = (node: Node) => node.kind === "step" && node.step.kind === "eventTime";
export const holdOf = (clock: string) => `shards:hold(${clock})`;

export function cannotShard(why: string, advice = "With --shards 1, other processes still stand by."): OnceflowError {
  return new OnceflowError("usage", "CANNOT_SHARD", `${why} ${advice}`);
}

/** The key of a step that keeps state by key. Each shard has a clock of its own, so that is not one. */
export function keyOf(node: Node): readonly string[] | undefined {
  if (node.kind !== "step" || node.step.signature === undefined || isClock(node)) return undefined;
  return node.route.kind === "key" ? node.route.fields : undefined;
}

/** Follows where rows are through a graph. `place` is given those of a node's inputs, and may say that it moves them. */
function trace(graph: Graph, place: (node: Node, inputs: readonly Place[]) => Place): void {
  const places = new Map<string, Place[]>();
  for (const node of graph) {
    const inputs = node.inputs.map((port) => places.get(port.node)?.[port.output]);
    const common = inputs.every((input) => isDeepStrictEqual(input, inputs[0])) ? inputs[0] : undefined;
    const inside = place(node, inputs) ?? common;
    const after = node.outputs.map((schema, output) => {
      const fields =
        inside && node.kind === "step" ? namesAfter(node.step, schema, output, inside.fields) : inside?.fields;
      return inside && fields && { ...inside, fields };
    });
    places.set(node.id, after);
  }
}

/** The keyed steps whose rows are said to be partitioned by their key. `partitions` is by source id. */
export function pinsOf(graph: Graph, partitions: Readonly<Record<string, number>>): Layout["pins"] {
  const pins: [string, Pin][] = [];
  trace(graph, (node, inputs) => {
    if (node.kind === "source") {
      const { partitionedBy, partitioner = "murmur2" } = (node.source as KafkaSource).kafka;
      if (partitionedBy === undefined) return undefined;
      return { fields: [partitionedBy], by: { partitioner, partitions: partitions[node.id] } };
    }
    const key = keyOf(node);
    if (!key) return undefined;
    const [first] = inputs;
    const alike = inputs.every((input) => isDeepStrictEqual(input, first));
    if (!first || first.by === "group" || !alike || !key.includes(first.fields[0])) return { fields: key, by: "group" };
    pins.push([node.id, { field: key.indexOf(first.fields[0]), ...first.by }]);
    return first;
  });
  return Object.fromEntries(pins);
}

/** Stands for a shuffle while the graph is planned, so that it carries only the fields that are used after it. */
function crossingStep(keys: readonly string[]): Step {
  return {
    kind: "shuffle",
    reads: keys,
    outputs: (input) => [input],
    passes: allBut(),
    route: { kind: "key", fields: [] },
    signature: "the watermarks of all shards",
    create: () => ({ push: () => void invariant(false, "a shuffle was not cut in two") }),
  };
}

/** A join's watermark lags that of its inputs, and it lets no late row through. */
function floorAt(graph: Graph, port: Port, { floors }: Layout): number {
  const above = [...upstreamOf(graph, [producerOf(graph, port)])];
  const clocks = above.filter(isClock);
  if (clocks.length === 0 || above.some((node) => node.kind === "step" && node.step.kind === "join")) return -Infinity;
  return Math.min(...clocks.map(({ id }) => own(floors, id) ?? -Infinity));
}

function requireCrossable(node: StepNode): void {
  const claim = "If its topics are partitioned by its key, say so with partitionedBy.";
  if (node.input.some(({ name }) => name.startsWith(PATH)))
    throw cannotShard(`The step ${node.id} works on the items of a record, which cannot leave that record's shard.`);
  if (node.step.signature?.includes("with the table's newest row")) {
    const what = `The step ${node.id} must read its table up to date first, and other shards read parts of that table.`;
    throw cannotShard(`${what} Give both sides event time. ${claim}`);
  }
}

export interface Cut {
  readonly graph: Graph;
  /** By the id of the node that stands for it. */
  readonly shuffles: ReadonlyMap<string, Shuffle>;
}

/** One shard's graph: before each keyed step a shuffle, or for a pinned one a check. */
export function cutForShard(declared: Graph, layout: Layout, shard: number, combines: boolean): Cut {
  const { id: cut, count, pins } = layout;
  const shuffles = new Map<string, Shuffle>();
  const held = upstreamOf(
    declared,
    declared.filter(({ id }) => own(pins, id)),
  );
  const crossed = new Set<string>();
  const nodes: Node[] = [];
  const add = (id: string, step: Step, inputs: readonly Port[], blame?: string) => {
    nodes.push(stepNode(id, step, inputs, blame));
    return portOf(nodes[nodes.length - 1]);
  };
  const renamed = new Map<string, Port>();
  trace(declared, (node, places) => {
    const inputs = node.inputs.map((port) => renamed.get(port.node) ?? port);
    const key = keyOf(node);
    const pin = own(pins, node.id);
    if (node.inputs.some((port) => crossed.has(port.node))) crossed.add(node.id);
    if (node.kind !== "step" || !key) {
      nodes.push({ ...node, inputs });
      if (node.kind !== "step" || !isClock(node)) return undefined;
      if (crossed.has(node.id))
        throw cannotShard(
          `The step ${node.id} comes after a keyBy, where rows from all shards are out of order. Call eventTime first.`,
        );
      const hold = holdStep(node.step.time as string, own(layout.floors, node.id) ?? -Infinity);
      if (held.has(node)) renamed.set(node.id, add(holdOf(node.id), hold, [portOf(node)]));
      return undefined;
    }
    // The ids hold the layout's, so that a refused row is never replayed where its key no longer is.
    const idOf = (what: string, input: number) => `shards:${what}(${node.id}${input > 0 ? ", right" : ""})#${cut}`;
    if (pin && pin.field < key.length) {
      const check = checkStep(node.id, key[pin.field], pin, shard, count);
      nodes.push({ ...node, inputs: inputs.map((port, input) => add(idOf("check", input), check, [port])) });
      return { fields: [key[pin.field]], by: pin };
    }
    const place = { fields: key, by: "group" } as const;
    const moves = places.map((at) => !isDeepStrictEqual(at, place));
    const split = combines && moves[0] ? node.step.split : undefined;
    if (split) inputs[0] = add(`${node.id}:combine`, split.combine, [inputs[0]], node.blame);
    const shuffled = inputs.map((port, input) => {
      if (!moves[input]) return port;
      requireCrossable(node);
      crossed.add(node.id);
      const floor = floorAt(declared, node.inputs[input], layout);
      shuffles.set(idOf("shuffle", input), { step: node.id, keys: key, shard, count, floor });
      return add(idOf("shuffle", input), crossingStep(key), [port]);
    });
    add(node.id, split?.final ?? node.step, shuffled, node.blame);
    return place;
  });
  return { graph: withSchemas(nodes), shuffles };
}
