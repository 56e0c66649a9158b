import { hasChanges } from "../data/change.ts";
import { placementsOf } from "../runtime/topology.ts";
import type { Source } from "../sources/source.ts";
import type { Graph, Node, Port } from "./graph.ts";
import { producerOf, upstreamOf } from "./graph.ts";
import { leadingTo, type Plan, type PlanNode, stepsIn } from "./plan.ts";

/** How a replayed record travels through a plan, by the indexes of nodes. */
export interface Way {
  /** The step that refused it. */
  readonly step: string;
  /** Where that step runs. From there on the record goes wherever any other would. */
  readonly entries: readonly number[];
  /** The nodes that lead there. Their other consumers had the record the first time, and must not get it again. */
  readonly before: readonly number[];
  /** Set if only some targets lack it: those, and the nodes that lead to them. */
  readonly open?: readonly number[];
}

export interface Reentry {
  readonly way: Way;
  /** Undefined for a row. */
  readonly source: Source | undefined;
  /** For each target in which it could overwrite a newer change, the source's fields that hold the key. */
  readonly keys: readonly (readonly string[])[];
}

type SinkNode = Node & { kind: "sink" };

const edgesFrom = (graph: Graph, { id }: Node) =>
  graph.flatMap((to) =>
    to.inputs.flatMap((port, input) => (port.node === id ? { to, input, output: port.output } : [])),
  );

/** Whether a record that goes through again gives the one row that it gave before, and changes nothing else. */
function canRepeat(node: Node, output: number): boolean {
  if (node.kind !== "step") return true;
  const { kind, signature, repeats } = node.step;
  if (signature !== undefined) return kind === "eventTime" || (kind === "dedupe" && output === 0);
  return !repeats && !["explode", "pack", "regroup"].includes(kind);
}

/** How many rows of one record can get from `node` to `entry`, or the step on the way that cannot run again. */
function arrivals(graph: Graph, node: Node, entry: Node, known = new Map<Node, number | Node>()): number | Node {
  if (node === entry) return 1;
  const byOutput = node.outputs.map(() => 0);
  for (const { to, output } of edgesFrom(graph, node)) {
    const count = known.get(to) ?? arrivals(graph, to, entry, known);
    known.set(to, count);
    if (typeof count !== "number") return count;
    if (count > 0 && !canRepeat(node, output)) return node;
    byOutput[output] += count;
  }
  // A row leaves by one output only.
  return Math.max(0, ...byOutput);
}

/** Whether a record that a step refuses could be sent there again, to give just the row that was refused. */
export function takesRecords(graph: Graph, entry: Node): boolean {
  const above = [...upstreamOf(graph, [entry])];
  const counts = above.filter(({ kind }) => kind === "source").map((source) => arrivals(above, source, entry));
  return counts.every((count) => count === 0 || count === 1);
}

/** The ids of the `to` steps that a step leads to. */
export function sinksAfter(graph: Graph, step: string): string[] {
  const follows = (sink: Node) => [...upstreamOf(graph, [sink])].some(({ id }) => id === step);
  return graph.filter((node) => node.kind === "sink" && follows(node)).map(({ id }) => id);
}

/** The nodes that get the record's own values from `entry` on. An aggregate's result is new, whatever went into it. */
function reached(graph: Graph, entry: Node): Set<Node> {
  const nodes = new Set([entry]);
  for (const node of nodes) {
    if (node.kind === "step" && node.step.kind === "aggregate" && !/\blast\(/.test(node.step.signature ?? "")) continue;
    for (const { to } of edgesFrom(graph, node)) nodes.add(to);
  }
  return nodes;
}

/** For each way that leads to a port, the source and the field that a field is a copy of, or undefined. */
export function originsOf(
  graph: Graph,
  port: Port,
  field: string,
): (readonly [source: string, field: string] | undefined)[] {
  const node = producerOf(graph, port);
  if (node.kind !== "step") return [[node.id, field]];
  const before = node.step.passes(field, port.output);
  return before === undefined ? [undefined] : node.inputs.flatMap((input) => originsOf(graph, input, before));
}

const folded = (name: string) => name.trim().toLowerCase();

/** The fields of `source` that hold a target's key, or why its log cannot tell whether a key has changed since. */
function keyOf(graph: Graph, { target }: SinkNode, source: Source | undefined): readonly string[] | string {
  const unknown = (why: string) =>
    `It could overwrite a newer change in ${target.name}, and nothing can tell: ${why}. ` +
    "Send the record through the source again, or give the table a version column.";
  if (!source?.log) return unknown(source ? "its source is no log of changes" : "it stems from no single record");
  const columns = target.changes?.key;
  if (!columns) return unknown("the pipeline does not name the table's key");
  const writers = graph.filter(
    (node) => node.kind === "sink" && node.target.name === target.name && node.target.sink.key === target.sink.key,
  );
  const fields: string[] = [];
  for (const column of columns) {
    const origins = writers.flatMap(({ input, inputs }) => {
      const field =
        input.find(({ name }) => name === column) ?? input.find(({ name }) => folded(name) === folded(column));
      return field ? originsOf(graph, inputs[0], field.name) : [undefined];
    });
    if (origins.some((origin) => origin && origin[0] !== source.id)) return unknown("other sources write to it too");
    const [first] = origins;
    if (!first || origins.some((origin) => origin?.[1] !== first[1]))
      return unknown(`a step computes its key ${column}`);
    fields.push(first[1]);
  }
  return fields;
}

function wayOf(plan: Plan, source: Source | undefined, step: string, only: Sent["only"]): Way {
  const { nodes } = plan;
  const entries = [...nodes.keys()].filter((index) => stepsIn(nodes[index]).includes(step));
  const inputsOf = (node: PlanNode) => (node.kind === "source" ? [] : node.inputs.map((edge) => edge.node));
  const fed = new Set<number>();
  for (const [index, node] of nodes.entries()) {
    const gets = node.kind === "source" ? node.source === source : inputsOf(node).some((input) => fed.has(input));
    if (gets && !entries.includes(index)) fed.add(index);
  }
  const leading = new Set(entries);
  for (const index of leading) for (const input of inputsOf(nodes[index])) if (fed.has(input)) leading.add(input);
  const open = only && [...leadingTo(plan, only)];
  return { step, entries, before: [...leading].filter((index) => fed.has(index)), open };
}

function missingStep(graph: Graph, step: string): string {
  const stem = (id: string) => id.replace(/#\w+(~\d+)?$/, "");
  const alike = graph.filter(({ id }) => stem(id) === stem(step));
  const guess = alike.length === 1 ? JSON.stringify(alike[0].id) : "STEP";
  return `The pipeline has no step ${step}. If another has taken its place, name that with --at ${guess}.`;
}

/** Why a stored row cannot be given to the node of its step, in the worker that decodes it. */
function rowMisfit(plan: Plan, { step, entries }: Way, place: string | undefined): string | undefined {
  const node = plan.nodes[entries[0]];
  if (node?.kind === "sink" && !place) return undefined;
  if (!place) return `It holds no row that ${step} was given, and that cannot be made again from it.`;
  if (entries.length !== 1 || node.kind !== "operator" || node.place !== place)
    return `The steps before ${step}, or the fields that it is given, are not those of the row that it refused.`;
  const beside = new Set(entries);
  for (const [index, next] of plan.nodes.entries()) {
    if (next.kind === "operator" && next.route.kind === "local" && next.inputs.some((edge) => beside.has(edge.node)))
      beside.add(index);
  }
  const keyed = [...beside].some((index) => "signature" in plan.nodes[index] && plan.nodes[index].signature);
  if (!keyed || placementsOf(plan)[entries[0]].location === "owner") return undefined;
  return "Its row must meet the state of its key, which another worker may hold. Replay it with --workers 1.";
}

/** What a letter holds, and where it is to go. */
export interface Sent {
  readonly step: string;
  /** The id of its record's source, unless it holds a row. */
  readonly source: string | undefined;
  /** For a row, its place in the plan. */
  readonly place: string | undefined;
  /** The `to` steps that lack it, if not all do. */
  readonly only: readonly string[] | undefined;
}

/** How to send a record or a row in again at a step. Or why that would not be exact. */
export function reentryOf(plan: Plan, { step, source: sourceId, place, only }: Sent): Reentry | string {
  const graph = plan.declared ?? [];
  const entry = graph.find(({ id }) => id === step);
  if (!entry) return missingStep(graph, step);
  const start = graph.find((node) => node.kind === "source" && node.id === sourceId);
  const source = start?.kind === "source" ? start.source : undefined;
  const way = wayOf(plan, source, step, only);
  const misfit = sourceId === undefined && rowMisfit(plan, way, place);
  if (misfit) return misfit;
  if (sourceId !== undefined) {
    if (!start) return `The pipeline no longer reads ${sourceId}.`;
    const count = arrivals(graph, start, entry);
    if (count === 0) return `The records of ${sourceId} do not lead to ${step}.`;
    if (typeof count !== "number")
      return `Its record went through ${count.id} before it was refused, and would take effect there twice.`;
    if (count > 1) return `Its record reaches ${step} by several ways, and may have been taken by one of them.`;
  }
  const keys: (readonly string[])[] = [];
  const nodes = reached(graph, entry);
  for (const node of nodes) {
    if (node.kind === "sink" && only && !only.includes(node.id)) continue;
    if (node.kind === "step" && node.step.signature?.includes("with the table's newest row")) {
      if (node === entry || nodes.has(producerOf(graph, node.inputs[1])))
        return `It could overwrite a newer row in the table of ${node.id}. Send the record through the source again.`;
    }
    // A delete need not have a version, so a version column alone orders only plain rows.
    if (node.kind !== "sink" || !node.target.changes || (node.target.changes.versioned && !hasChanges(node.input)))
      continue;
    const key = keyOf(graph, node, source);
    if (typeof key === "string") return key;
    keys.push(key);
  }
  return { way, source, keys };
}
