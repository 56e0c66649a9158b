import { randomUUID } from "node:crypto";
import { readdir, rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { Stored } from "../checkpoint/deposit.ts";
import { messageOf, OnceflowError } from "../data/errors.ts";
import { makeFolder } from "../data/folders.ts";
import { LOCAL } from "../plan/graph.ts";
import type { Edge, OperatorNode, Pipeline, Plan, PlanNode, SourceNode } from "../plan/plan.ts";
import { decodeOperator } from "../runtime/decode.ts";
import { system } from "../runtime/environment.ts";
import type { Outcome } from "../runtime/events.ts";
import type { RunOptions } from "../runtime/options.ts";
import { runIn } from "../runtime/run.ts";
import { NOTHING } from "../runtime/run-state.ts";
import type { Prompter } from "../runtime/script.ts";
import type { Step } from "../runtime/step.ts";
import { Cut, UNCUT } from "./cut.ts";
import { Recorder } from "./recorder.ts";
import { noSnapshots, type Start, spoolTarget } from "./sink.ts";
import { type Cursor, rowsFile, type Spool, tapeFile } from "./spool.ts";
import { type Resumption, resumptionOf, type Spooled } from "./tape.ts";
import { Taper } from "./taper.ts";

export interface RecordOptions {
  /** Played in place of their steps. All else upstream runs live, its sources one after the other. */
  readonly spools: readonly Spool[];
  /** Where the sources and the state start. Default: at the beginning, with none. */
  readonly start?: Omit<Start, "segments"> & {
    readonly cursor: Cursor;
    segments(steps: ReadonlySet<string>, signal: AbortSignal): ReturnType<Start["segments"]>;
  };
  /** The most rows to spool. Each live source is left once there are so many. */
  readonly limit?: number;
  /** Is told of the wider schemas that a source asks for. */
  readonly prepare?: Pipeline["prepare"];
  readonly run: Omit<RunOptions, "params" | "name" | "state" | "ledger">;
}

const EMPTY: Spooled = { bytes: 0, rows: 0, refused: 0 };

/** Names the spool that recording `step` will make. */
export function newSpool(plan: Plan, step: string, folder: string, spools: readonly Spool[] = []): Spool {
  const { authors, live } = new Cut(plan, { spools, ends: [step] });
  return { id: randomUUID(), folder: resolve(folder), step, authors: authors.filter((author) => live.has(author)) };
}

const SPOOL_FILE = /^[\da-f-]{36}\.(rows|spill|\d+\.tape)$/;

/** Deletes the files of all spools in a folder but these, and no other file. */
export async function sweep(folder: string, kept: readonly Spool[]): Promise<void> {
  const names = await readdir(folder).catch(() => []);
  const stale = names.filter((name) => SPOOL_FILE.test(name) && !kept.some(({ id }) => name.startsWith(id)));
  await Promise.all(stale.map((name) => rm(join(folder, name), { recursive: true, force: true })));
}

/** Adds a node for each output of the last one, then one that ends each turn, and then the sink. */
function withRecorder(nodes: readonly PlanNode[], sink: Parameters<typeof spoolTarget>, recorder: () => Recorder) {
  const { id, outputs } = nodes[nodes.length - 1] as SourceNode | OperatorNode;
  const node = (name: string, inputs: readonly Edge[], create: (step: Step) => ReturnType<OperatorNode["create"]>) =>
    ({ kind: "operator", id: `${id}:${name}`, inputs, route: LOCAL, outputs: [[]], create }) as OperatorNode;
  const first = nodes.length;
  const takers = outputs.map((_, output) =>
    node(`spool ${output}`, [{ node: first - 1, output }], (step) => recorder().output(step, output)),
  );
  const edges = takers.map((_, output) => ({ node: first + output, output: 0 }));
  const last: PlanNode = {
    kind: "sink",
    id: `${id}:spooled`,
    inputs: [{ node: first + takers.length, output: 0 }],
    route: LOCAL,
    target: spoolTarget(...sink),
  };
  return [...nodes, ...takers, node("spool", edges, (step) => recorder().turns(step)), last];
}

/** One attempt's recording. The main thread and the worker share it. */
function recording(plan: Plan, spool: Spool, options: RecordOptions) {
  const { spools, start, limit = Infinity } = options;
  const { drain = false, checkpointBytes } = options.run;
  const cut = new Cut(plan, { spools, ends: [spool.step] });
  const rows = rowsFile(spool);
  // A source has no state, so its spool can go on from any cut.
  const resumable = cut.nodes.length === 1;
  const resumed: Resumption | undefined = resumable ? resumptionOf(tapeFile(spool, spool.step), rows) : undefined;
  const records: number[] = [];
  let recorder: Recorder;

  for (const node of cut.nodes) {
    if (node.kind !== "source" || !cut.live.has(node.id)) continue;
    cut.standIns.set(node.id, (step, host) =>
      decodeOperator(node.source, node.outputs[0], step, {
        ...host,
        send(output, transfer) {
          if (output.kind === "decoded") records.push(output.records);
          host.send(output, transfer);
        },
      }),
    );
  }

  function find(): Start {
    const { positions = {}, totals = NOTHING } = start ?? {};
    const own = resumed && { [spool.step]: Object.fromEntries(resumed.recap.positions) };
    const good = resumed ? resumed.recap.records - resumed.spooled.refused : 0;
    return {
      positions: { ...positions, ...own },
      totals: { ...totals, records: totals.records + good },
      async *segments(signal) {
        const stateful = cut.nodes.filter((node) => node.kind === "operator" && node.signature !== undefined);
        const steps = new Set(stateful.map(({ id }) => id).filter((id) => cut.live.has(id)));
        if (start && steps.size > 0) yield* start.segments(steps, signal);
      },
    };
  }

  async function play(prompter: Prompter): Promise<void> {
    const { signal, sources } = prompter;
    recorder = new Recorder(rows, resumed?.spooled ?? EMPTY, signal, limit);
    const playTape = await cut.open(prompter, start?.cursor ?? {});
    for (const author of cut.authors) {
      if (cut.tapes.has(author)) {
        await playTape(author, () => prompter.cut(true));
        continue;
      }
      const path = tapeFile(spool, author);
      const taper = new Taper(prompter, { author, path, resumed, recorder, records, limit, drain, checkpointBytes });
      const connected = sources.find(({ source }) => source.id === author);
      await (connected ? taper.source(connected) : taper.sort());
    }
  }

  const nodes = withRecorder(cut.nodes, [spool.id, find], () => recorder);
  const reloads = plan.nodes.some((node) => node.kind === "sink" && node.target.reloads);
  const stored: Stored | undefined =
    start && !reloads ? (step, signal) => start.segments(new Set([step]), signal) : undefined;
  const script = { sources: cut.authors, standIns: cut.standIns, strict: false, stored, play };
  return { plan: { ...plan, nodes, script }, spooled: () => recorder?.spooled ?? EMPTY };
}

/**
 * Runs a plan made with `UNCUT` up to a step, on this thread, and spools that step's output. It writes to none of the
 * plan's sinks, and commits no offset. Given the spool of a source whose recording broke off, it goes on from there.
 */
export async function record(
  plan: Plan,
  spool: Spool,
  options: RecordOptions,
): Promise<Outcome & { spooled: Spooled }> {
  const { folder } = spool;
  await makeFolder(folder, 0o700).catch((cause) => {
    const message = `Cannot keep spools in ${folder}: ${messageOf(cause)}. Name another folder with --spool.`;
    throw new OnceflowError("usage", "SPOOL_FAILED", message, { cause });
  });
  let attempt: ReturnType<typeof recording> | undefined;
  const pipeline: Pipeline = {
    name: plan.name,
    async prepare(...given) {
      await options.prepare?.(...given);
      attempt = recording(plan, spool, options);
    },
    plan: () => attempt?.plan as Plan,
  };
  const state = join(folder, `${spool.id}.spill`);
  const openDisk = async () => noSnapshots(state);
  const outcome = await runIn({ ...system, openDisk, localLead: undefined }, pipeline, {
    ...options.run,
    ...UNCUT,
    state,
  });
  if (outcome.kind === "done") await rm(state, { recursive: true, force: true });
  return { ...outcome, spooled: attempt?.spooled() ?? EMPTY };
}
