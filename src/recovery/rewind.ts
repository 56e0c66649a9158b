import { letterSource } from "../checkpoint/letter-source.ts";
import { NO_SOURCE } from "../checkpoint/owed.ts";
import { cannotRewind } from "../data/errors.ts";
import { type FixedWindows, lastStart } from "../operators/windows.ts";
import { type Graph, type Node, upstreamOf } from "../plan/graph.ts";
import { originsOf } from "../plan/reentry.ts";
import { isEventTime, stateBefore, type Tie, TO_START, tieOf, tumblingOf } from "../plan/ties.ts";
import type { Erasure, Fingerprint, LedgerEntry, Past, Rewound } from "../sinks/ledger.ts";
import type { Source } from "../sources/source.ts";
import { differences, signaturesOf } from "./fingerprint.ts";

export interface Wish {
  /** In microseconds, or null for the start. */
  readonly to: number | null;
  readonly keep: readonly string[];
  readonly by: string | undefined;
}

/** What a rewind does, as far as the pipeline and its ledger decide that. */
export interface Course extends Omit<Rewound, "ends"> {
  readonly cuts: Erasure["cuts"];
  /** The names of the targets that stay as they are. */
  readonly kept: readonly string[];
  /** Those that are read again. */
  readonly sources: readonly Source[];
  /** The steps whose stored state is dropped. */
  readonly steps: readonly string[];
  /** The steps that get no record again, so that their dead letters stand. */
  readonly spared: readonly string[];
}

type SinkNode = Node & { kind: "sink" };

/** Windows with different offsets may never start together. */
const MOST_STEPS_BACK = 100_000;
const KEEP = "Leave it as it is with --keep.";

/** The last time, up to this one, at which all these windows start. */
function commonStart(windows: readonly FixedWindows[], time: number): number {
  for (let steps = 0, at = time; steps < MOST_STEPS_BACK; steps++) {
    const start = Math.min(at, ...windows.map((each) => lastStart(each, at)));
    if (start === at) return at;
    at = start;
  }
  throw cannotRewind(`The pipeline's windows, before and now, never start at the same time. ${TO_START}`);
}

/** Goes back far enough that no window, of the earlier code or the present, is cut in two or still open. */
function cutTime(before: ReadonlyMap<string, string>, now: ReadonlyMap<string, string>, past: Past, to: number) {
  const windows = [...before.values(), ...now.values()].flatMap((signature) => tumblingOf(signature) ?? []);
  const windowed = [...before.values()].some(tumblingOf);
  let time = to;
  for (const [step, signature] of before) {
    if (tumblingOf(signature)) continue;
    if (!isEventTime(signature))
      throw cannotRewind(`The stored state of the step ${step} cannot be tied to a time. ${TO_START}`);
    if (now.get(step) !== signature)
      throw cannotRewind(`The step ${step} has changed or is gone, so records may now have other times. ${TO_START}`);
    if (windowed) time = Math.min(time, past.watermarks[step] ?? -Infinity);
  }
  if (time === -Infinity)
    throw cannotRewind(`Event time has not moved yet, so every window is still open. ${TO_START}`);
  return commonStart(windows, time);
}

const sourcesOf = (graph: Graph, nodes: readonly Node[]) =>
  [...upstreamOf(graph, nodes)].flatMap((node) => (node.kind === "source" ? node.source : []));

/** The `to` steps whose rows go. */
function rebuiltOf(graph: Graph, keep: readonly string[]): SinkNode[] {
  const sinks = graph.filter((node) => node.kind === "sink");
  const names = [...new Set(sinks.map(({ target }) => target.name))];
  const unknown = keep.find((name) => !names.includes(name));
  if (unknown !== undefined)
    throw cannotRewind(`--keep names ${unknown}, but the pipeline writes to ${names.join(", ")}.`);
  const letters = sinks.filter((sink) => sourcesOf(graph, [sink]).some(({ id }) => id === letterSource.id));
  const staying = [...keep, ...letters.map(({ target }) => target.name)];
  const rebuilt = sinks.filter(({ target }) => !staying.includes(target.name));
  for (const { target } of rebuilt) {
    if (target.reloads) throw cannotRewind(`Each run replaces all rows of ${target.name}, so just run it again.`);
    if (target.changes) throw cannotRewind(`Upserts have overwritten the earlier rows of ${target.name}. ${KEEP}`);
  }
  if (rebuilt.length === 0) throw cannotRewind("Every table is kept, so there is nothing to take back.");
  return rebuilt;
}

/** By source, the field that a sink's rows have their time from. */
function fieldsOf(graph: Graph, tie: Tie | undefined): Record<string, string> {
  if (!tie) return {};
  const origins = graph
    .filter(({ id }) => Object.hasOwn(tie.gates, id))
    .flatMap(({ id, inputs }) => inputs.flatMap((port) => originsOf(graph, port, tie.gates[id])))
    .filter((origin) => origin !== undefined);
  const agreed = origins.filter(([source, field]) =>
    origins.every((other) => other[0] !== source || other[1] === field),
  );
  return Object.fromEntries([[NO_SOURCE, tie.field], ...agreed]);
}

/** Which rows go, and what keeps the others from being written twice. Throws unless that is exact. */
export function courseOf(graph: Graph, entry: LedgerEntry, fingerprint: Fingerprint, wish: Wish): Course {
  const rebuilt = rebuiltOf(graph, wish.keep);
  const sources = sourcesOf(graph, rebuilt);
  const once = sources.find(({ log }) => !log);
  if (once) {
    const advice = "Delete the rows and use onceflow reset, which loads what it holds now.";
    throw cannotRewind(`The source ${once.id} is no log that can be read again from an earlier position. ${advice}`);
  }
  const { past } = entry;
  if (!past) throw cannotRewind("The lead keeps no record of where the pipeline has been.");
  if (past.rewound)
    throw cannotRewind("The last rewind's rows are not all rebuilt. Run the pipeline until it has caught up.");

  const apart = new Set(
    graph.filter((node) => !sourcesOf(graph, [node]).some((one) => sources.includes(one))).map(({ id }) => id),
  );
  const kept = graph.filter((node): node is SinkNode => node.kind === "sink" && !rebuilt.includes(node));
  for (const sink of kept) {
    const state = stateBefore(graph, sink).find(({ id }) => !apart.has(id));
    if (state)
      throw cannotRewind(`${sink.target.name} cannot be kept, since the state of its step ${state.id} is rebuilt.`);
  }
  const moving = (of: Fingerprint) => new Map([...signaturesOf(of)].filter(([step]) => !apart.has(step)));
  const [before, now] = [moving(entry.fingerprint), moving(fingerprint)];
  // What is rebuilt may differ: its steps in any way, and its targets by being new.
  const added = rebuilt
    .map(({ target }) => `target ${target.sink.kind}:${target.name}`)
    .filter((part) => !entry.fingerprint[part]);
  const free = [...[...before.keys(), ...now.keys()].map((step) => `step ${step}`), ...added];
  const fixed = (of: Fingerprint) => Object.fromEntries(Object.entries(of).filter(([part]) => !free.includes(part)));
  const [changed] = differences(fixed(entry.fingerprint), fixed(fingerprint));
  if (changed) throw cannotRewind(`${changed.what} Settle that with onceflow resolve first.`);

  const ties = rebuilt.map((sink) => (wish.to === null ? undefined : tieOf(graph, sink, wish.by)));
  const cuts = new Map<string, Erasure["cuts"][number]>();
  for (const [index, { target }] of rebuilt.entries()) {
    const { field, endField } = ties[index] ?? {};
    if (cuts.has(target.name) && cuts.get(target.name)?.field !== field)
      throw cannotRewind(`The steps that write to ${target.name} tie its rows to different times. ${TO_START}`);
    cuts.set(target.name, { target: target.name, field, endField });
  }
  const leading = upstreamOf(graph, rebuilt);
  return {
    from: wish.to === null ? null : cutTime(before, now, past, wish.to),
    rebuilt: rebuilt.map(({ id }) => id),
    gates: Object.assign({}, ...ties.map((tie) => tie?.gates)),
    fields: Object.fromEntries(rebuilt.map(({ id }, index) => [id, fieldsOf(graph, ties[index])])),
    cuts: [...cuts.values()],
    kept: [...new Set(kept.map(({ target }) => target.name))],
    sources,
    steps: [...before.keys()],
    spared: graph.filter((node) => !leading.has(node)).map(({ id }) => id),
  };
}
