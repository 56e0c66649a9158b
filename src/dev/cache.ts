import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pipelineFolder } from "../checkpoint/folder.ts";
import { failure } from "../checkpoint/level-disk.ts";
import { makeFolder } from "../data/folders.ts";
import { leadingTo, type Plan } from "../plan/plan.ts";
import { type Found, withFound } from "../spool/found.ts";
import { newSpool, type RecordOptions, record, sweep } from "../spool/record.ts";
import { authorsOf, type Spool } from "../spool/spool.ts";
import { fingerprintKey, stepFingerprints } from "../staged/fingerprints.ts";
import { requireDone } from "../workflow/outcome.ts";
import type { Answers } from "./answers.ts";

/** What a plan was prepared with. */
export interface Preparation {
  /** What the cached sources would ask of the plan, if they were read. */
  readonly found: Found;
  readonly answers: Answers;
}

interface Entry extends Preparation {
  readonly spool: Spool;
  /** False for a fork, which is kept only so that the branches round a cached step have the same input as that. */
  readonly asked: boolean;
  /** The ids of the spools that it was recorded from. It can be played only beside them. */
  readonly from: readonly string[];
  readonly fingerprint: string;
  /** What must be as it was for the spool to be played at all. */
  readonly shape: string;
  /** The ids of the other steps when it was recorded. */
  readonly others: readonly string[];
}

const folderOf = (state: string, pipeline: string) => resolve(pipelineFolder(join(state, "dev"), pipeline));
const indexIn = (folder: string) => join(folder, "index.json");

function storedIn(folder: string): Entry[] {
  return existsSync(indexIn(folder)) ? JSON.parse(readFileSync(indexIn(folder), "utf8")) : [];
}

export function preparedBefore(state: string, pipeline: string): Preparation {
  try {
    const entries = storedIn(folderOf(state, pipeline));
    return {
      found: entries.reduce((all, { found }) => withFound(all, found), {}),
      answers: Object.fromEntries(entries.flatMap(({ answers }) => Object.entries(answers))),
    };
  } catch {
    // The cache warns of a damaged index.
    return { found: {}, answers: {} };
  }
}

export function upstreamOf(plan: Plan, steps: readonly string[]): string[] {
  return [...leadingTo(plan, steps)].map((at) => plan.nodes[at].id);
}

/** Takes away the entries that are `gone`, and those that were recorded from them. */
function without(entries: readonly Entry[], gone: (entry: Entry) => boolean): Entry[] {
  const ids = new Set(entries.filter(gone).map(({ spool }) => spool.id));
  return entries.filter(({ spool, from }) => !ids.has(spool.id) && !from.some((id) => ids.has(id)));
}

/** The id of a step with no name changes with its code and its fields. Edited, it is the one new step that is like it. */
function successorOf({ spool: { step }, others }: Entry, { nodes }: Plan): string {
  const added = nodes.map(({ id }) => id).filter((id) => !others.includes(id));
  if (added.includes(step)) return step;
  const alike = ["#", "("].map((mark) => added.filter((id) => id.split(mark)[0] === step.split(mark)[0]));
  return alike.find(({ length }) => length === 1)?.[0] ?? step;
}

const askedOf = (entries: readonly Entry[]) => entries.filter(({ asked }) => asked).map(({ spool }) => spool.step);
const spoolsOf = (entries: readonly Entry[]) => entries.map(({ spool }) => spool);

/** One pipeline's cached steps, held against its plan as it is now. A change that fails leaves all as it was. */
export class Cache {
  readonly folder: string;
  readonly warnings: string[] = [];
  readonly #plan: Plan;
  readonly #preparation: Preparation;
  readonly #fingerprints: ReadonlyMap<string, string>;
  #entries: readonly Entry[] = [];
  /** The ids of the spools that were found to be damaged. */
  readonly #damaged = new Set<string>();

  /** Open it before any step runs. `recording` tells that steps may be cached. */
  static async open(plan: Plan, preparation: Preparation, state: string, recording: boolean): Promise<Cache> {
    if (recording) {
      const folder = folderOf(state, plan.name);
      await makeFolder(folder, 0o700).catch((error) => Promise.reject(failure(state, error)));
      writeFileSync(join(folder, "..", ".gitignore"), "*\n");
    }
    return new Cache(plan, preparation, state, recording);
  }

  private constructor(plan: Plan, preparation: Preparation, state: string, recording: boolean) {
    this.folder = folderOf(state, plan.name);
    this.#plan = plan;
    this.#preparation = preparation;
    try {
      // The project may have been moved.
      const entries = storedIn(this.folder).map((entry) => ({
        ...entry,
        spool: { ...entry.spool, folder: this.folder, step: successorOf(entry, plan) },
      }));
      const lost = ({ spool }: Entry) => !plan.nodes.some(({ id, kind }) => id === spool.step && kind !== "sink");
      for (const step of askedOf(entries.filter(lost)))
        this.warnings.push(`The cache of ${step} is not used, since the pipeline has no such step now.`);
      this.#entries = entries.filter((entry) => !lost(entry));
    } catch {
      this.warnings.push("The cache's index is damaged, so no step is cached.");
    }
    this.#fingerprints =
      recording || this.#entries.length > 0 ? stepFingerprints(plan, fingerprintKey(this.folder)) : new Map();
  }

  get asked(): string[] {
    return askedOf(this.#entries);
  }

  /** The steps that are not to be run: those with a spool, and all before them. */
  get covered(): Set<string> {
    const steps = spoolsOf(this.#entries).map(({ step }) => step);
    return new Set(upstreamOf(this.#plan, steps));
  }

  /** Those that can be played. */
  get spools(): Spool[] {
    return spoolsOf(this.#playable);
  }

  get #playable(): Entry[] {
    const known = new Set(spoolsOf(this.#entries).map(({ id }) => id));
    return without(
      this.#entries,
      ({ spool, shape, from }) =>
        shape !== this.#shapeOf(spool.step) || this.#damaged.has(spool.id) || from.some((id) => !known.has(id)),
    );
  }

  /** Whether the step, or anything upstream, has changed since it was cached. */
  isStale(step: string): boolean {
    const playable = this.#playable;
    const entry = playable.find(({ spool }) => spool.step === step);
    // It may have been recorded after the change, from a spool that was recorded before it.
    const lineage = playable.filter((other) => other === entry || entry?.from.includes(other.spool.id));
    return !entry || lineage.some(({ spool, fingerprint }) => fingerprint !== this.#fingerprints.get(spool.step));
  }

  damaged({ id }: Spool): void {
    this.#damaged.add(id);
  }

  /** Caches the steps that are not yet. With `anew` it also records again those that are. */
  async keep(steps: readonly string[], anew: boolean, options: Omit<RecordOptions, "spools">): Promise<void> {
    const plan = this.#plan;
    const upstream = upstreamOf(plan, steps);
    const fresh = this.asked.filter((step) => upstream.includes(step) && !steps.includes(step) && !this.isStale(step));
    const settled = upstreamOf(plan, fresh);
    const redone = ({ spool: { step } }: Entry) => anew && upstream.includes(step) && !settled.includes(step);
    let entries = without(this.#playable, redone);
    // A cache that cannot be played waits for its own refresh.
    const wanted = [...askedOf(this.#playable), ...steps];

    // Spools that are played together must stem from one reading of each source.
    let live: ReadonlySet<string> = new Set();
    for (let count = -1; count !== entries.length; ) {
      count = entries.length;
      const left = wanted.filter((step) => !entries.some(({ spool }) => spool.step === step));
      live = this.#liveFor(left, entries);
      entries = without(entries, ({ spool }) => upstreamOf(plan, [spool.step]).some((id) => live.has(id)));
    }
    const takers = (at: number) =>
      plan.nodes.flatMap((node) => (node.kind === "operator" ? node.inputs : [])).filter(({ node }) => node === at);
    for (const [at, { id }] of plan.nodes.entries()) {
      if (live.has(id) && (wanted.includes(id) || takers(at).length > 1))
        entries.push(await this.#record(id, entries, options));
    }
    const unplayed = this.#entries.filter(
      (entry) => !this.#playable.includes(entry) && !entries.some(({ spool }) => spool.step === entry.spool.step),
    );
    const marked = entries.map((entry) => ({ ...entry, asked: wanted.includes(entry.spool.step) }));
    await this.#store([...marked, ...unplayed]);
  }

  clear(steps: readonly string[]): Promise<void> {
    return this.#store(
      this.#entries.map((entry) => ({ ...entry, asked: entry.asked && !steps.includes(entry.spool.step) })),
    );
  }

  /** The steps that recording these would run. */
  #liveFor(steps: readonly string[], entries: readonly Entry[]): Set<string> {
    const { nodes } = this.#plan;
    const live = new Set(nodes.filter(({ id }) => steps.includes(id)));
    for (const node of live) {
      for (const { node: at } of node.kind === "source" ? [] : node.inputs)
        if (!entries.some(({ spool }) => spool.step === nodes[at].id)) live.add(nodes[at]);
    }
    return new Set([...live].map(({ id }) => id));
  }

  #shapeOf(step: string): string {
    const node = this.#plan.nodes.find(({ id }) => id === step);
    return JSON.stringify([node?.kind !== "sink" && node?.outputs, authorsOf(this.#plan, [step])]);
  }

  async #record(step: string, entries: readonly Entry[], options: Omit<RecordOptions, "spools">): Promise<Entry> {
    const upstream = upstreamOf(this.#plan, [step]);
    const spools = spoolsOf(entries).filter((spool) => upstream.includes(spool.step));
    const spool = newSpool(this.#plan, step, this.folder, spools);
    requireDone(await record(this.#plan, spool, { ...options, spools }), new AbortController().signal);
    const fingerprint = this.#fingerprints.get(step) as string;
    const others = this.#plan.nodes.map(({ id }) => id).filter((id) => id !== step);
    const from = spools.map(({ id }) => id);
    return { spool, others, asked: false, from, fingerprint, shape: this.#shapeOf(step), ...this.#preparation };
  }

  async #store(all: readonly Entry[]): Promise<void> {
    const needed = new Set(all.flatMap(({ asked, spool, from }) => (asked ? [spool.id, ...from] : [])));
    this.#entries = all.filter(({ spool }) => needed.has(spool.id));
    if (!existsSync(this.folder)) return;
    const index = indexIn(this.folder);
    writeFileSync(`${index}.new`, JSON.stringify(this.#entries));
    renameSync(`${index}.new`, index);
    await sweep(this.folder, spoolsOf(this.#entries));
  }
}
