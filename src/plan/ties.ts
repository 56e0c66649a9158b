import { cannotRewind } from "../data/errors.ts";
import { TIME } from "../operators/keyed.ts";
import { type FixedWindows, tumbling } from "../operators/windows.ts";
import { type Graph, type Node, namesAfter, type Port, producerOf, type StepNode, upstreamOf } from "./graph.ts";

/** How the rows of one `to` step are tied to time. */
export interface Tie {
  /** The field that holds a row's time: a record's own, or the start of its window. */
  readonly field: string;
  readonly endField: string | undefined;
  /** The steps at which records of an earlier time can be stopped, each with its field. */
  readonly gates: Readonly<Record<string, string>>;
}

export const TO_START = "Use --to start, which rebuilds every row.";

/** Signatures are all that the ledger knows of earlier code, so steps are told by them. */
export const isEventTime = (signature = "") => signature.startsWith("event time from ");

/** The windows of a tumbling aggregate. */
export function tumblingOf(signature = ""): FixedWindows | undefined {
  const [, size, offset] =
    /\) in tumbling windows of (\S+?)(?:, offset by (\S+?))?(?:, where .*)?$/s.exec(signature) ?? [];
  return size === undefined ? undefined : tumbling(size, { offset });
}

const isClock = (node: Node) => node.kind === "step" && isEventTime(node.step.signature);

/** The steps that lead to a node, and whose results depend on more than one record. */
export function stateBefore(graph: Graph, node: Node): StepNode[] {
  return [...upstreamOf(graph, [node])].filter(
    (other): other is StepNode => other.kind === "step" && other.step.signature !== undefined && !isClock(other),
  );
}

/** The `eventTime` steps that get every record of their sources, with the time that it holds. */
export function witnessesOf(graph: Graph): string[] {
  const plain = (node: Node) => node.kind !== "step" || node.step.stage?.kind === "project";
  return graph
    .filter((node) => isClock(node) && [...upstreamOf(graph, [node])].every((other) => other === node || plain(other)))
    .map(({ id }) => id);
}

/** The name that a field of time has at a port: the event time, or one of a window's bounds. */
function nameAt(graph: Graph, port: Port, born: (node: StepNode) => string | null | undefined): string | undefined {
  const node = producerOf(graph, port);
  if (node.kind !== "step") return undefined;
  const own = born(node);
  if (own !== undefined) return own ?? undefined;
  const before = nameAt(graph, node.inputs[0], born);
  return before && namesAfter(node.step, node.outputs[port.output], port.output, [before])?.[0];
}

const eventTimeAt = (graph: Graph, port: Port) => nameAt(graph, port, ({ step }) => step.time);
const boundAt = (graph: Graph, port: Port, bound: string) =>
  nameAt(graph, port, ({ step }) => (tumblingOf(step.signature) ? bound : undefined));

/** Follows a field up to the sources, and gives the first `eventTime` step on each way, or null for a way with none. */
function clocksOf(graph: Graph, port: Port, field: string, refuse: (why: string) => Error): (StepNode | null)[] {
  const node = producerOf(graph, port);
  if (node.kind !== "step") return [null];
  let before = node.step.passes(field, port.output);
  if (tumblingOf(node.step.signature)) {
    if (port.output > 0) throw refuse(`they are the late rows of ${node.id}`);
    before = field === "window_start" || field === TIME.name ? eventTimeAt(graph, node.inputs[0]) : undefined;
  }
  // A corrected step could move a record to the other side of the cut.
  if (before === undefined) throw refuse(`their time is computed by the step ${node.id}, which may have changed`);
  const clocks = node.inputs.flatMap((input) => clocksOf(graph, input, before, refuse));
  if (!isClock(node)) return clocks;
  if (node.step.time !== before || clocks.some(Boolean)) throw refuse(`the step ${node.id} gives them another time`);
  return [node];
}

/** `by` chooses among the times of records that have no event time. Throws if no field tells which rows must go. */
export function tieOf(graph: Graph, sink: Node & { kind: "sink" }, by: string | undefined): Tie {
  const [port] = sink.inputs;
  const state = stateBefore(graph, sink);
  const advice = state.length > 0 ? TO_START : "Leave the table as it is with --keep, or use --to start.";
  const refuse = (why: string) =>
    cannotRewind(`The rows of ${sink.target.name} cannot be tied to a time: ${why}. ${advice}`);
  const timeless = state.find(({ step }) => !tumblingOf(step.signature));
  if (timeless) throw refuse(`what the step ${timeless.id} gives can depend on earlier records`);

  const times = sink.input.filter(({ type }) => type.kind === "timestamp").map(({ name }) => name);
  const clocked = [...upstreamOf(graph, [sink])].some(isClock);
  if (!clocked && by === undefined && times.length > 1)
    throw refuse(`they have several (${times.join(", ")}), so choose one with --by`);
  const own = state.length > 0 ? boundAt(graph, port, "window_start") : eventTimeAt(graph, port);
  const field = clocked ? own : (by ?? times[0]);
  if (field === undefined || !times.includes(field)) {
    const wanted = state.length > 0 ? "window_start" : "event time";
    throw refuse(clocked ? `they lack their ${wanted}` : `they have no timestamp field${by ? ` ${by}` : ""}`);
  }
  const clocks = clocksOf(graph, port, field, refuse);
  if (clocked && clocks.includes(null)) throw refuse("some of them have no event time");
  const gates = clocks.map((clock) => (clock ? [clock.id, clock.step.time as string] : [sink.id, field]));
  const endField = state.length > 0 ? boundAt(graph, port, "window_end") : undefined;
  return { field, endField, gates: Object.fromEntries(gates) };
}
