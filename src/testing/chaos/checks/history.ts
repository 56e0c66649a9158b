import { counted, grouped } from "../../../cli/text.ts";
import { DEAD_LETTERS, type Proposal } from "../child/messages.ts";
import type { Standing } from "../connectors/kinds.ts";
import type { Feed } from "../feed.ts";
import type { Findings } from "./findings.ts";
import type { Offsets } from "./watch.ts";

type Counts = Readonly<Record<string, number>>;

export interface Sighting {
  readonly sink: string;
  readonly counts: Counts;
  /** Of the tables that are upserted or replaced. */
  readonly digests: Readonly<Record<string, string>>;
  /** Read if there are such tables. */
  readonly standing: Standing | undefined;
  /** Read just before the counts. */
  readonly offsets: Offsets;
}

function textOf(counts: Counts, leftOut: readonly string[] = []): string {
  const held = Object.entries(counts).filter(([target, count]) => count > 0 && !leftOut.includes(target));
  return held
    .map(([target, count]) => `${counted(count, "row")} in ${target}`)
    .sort()
    .join(", ");
}

/** Every state that a sink offered to commit, and every state that a reader saw. */
export class History {
  readonly #reloads: boolean;
  /** By checkpoint id. `base` is what the ledger had counted before the checkpoint's reload. */
  readonly #decisions = new Map<string, NonNullable<Proposal["decision"]> & { readonly base: Proposal["opening"] }>();
  readonly #counts = new Map<string, Counts>();
  /** The checkpoints that would leave a sink with given counts. */
  readonly #explained = new Map<string, string[]>();
  /** How many rows each reload had. */
  readonly #reloaded = new Set<number>();
  readonly #sightings: Sighting[] = [];

  constructor(reloads: boolean) {
    this.#reloads = reloads;
  }

  /** `rewritten` names the sink's tables that are upserted or replaced. */
  propose({ sink, id, parent, added, decision, opening }: Proposal, rewritten: readonly string[]): void {
    const before = this.#counts.get(`${sink} ${parent}`) ?? {};
    const counts = Object.fromEntries(Object.entries(added).map(([name, rows]) => [name, (before[name] ?? 0) + rows]));
    if (decision) {
      const base = parent === undefined ? opening : this.#decisions.get(parent)?.base;
      counts[DEAD_LETTERS] = decision.totals.deadLetters;
      this.#decisions.set(id, { ...decision, base });
      if (decision.reloaded) this.#reloaded.add(decision.totals.rows - (base?.rows ?? 0));
    }
    this.#counts.set(`${sink} ${id}`, counts);
    const key = `${sink} ${textOf(counts, rewritten)}`;
    const ids = this.#explained.get(key) ?? [];
    this.#explained.set(key, ids);
    ids.push(id);
  }

  /** How many records the output holds after a checkpoint. Undefined for one in the middle of a reload. */
  loadedBy(id: string): number | undefined {
    const decision = this.#decisions.get(id);
    if (!this.#reloads) return decision?.totals.records;
    return decision?.reloaded ? decision.totals.records - (decision.base?.records ?? 0) : undefined;
  }

  see(sighting: Sighting): void {
    this.#sightings.push(sighting);
  }

  /** Called at the end, since a reader may be quicker than the message that explains what it saw. */
  judge(findings: Findings): void {
    const states = new Set<string>();
    for (const sighting of this.#sightings) {
      states.add(JSON.stringify([sighting.sink, textOf(sighting.counts), sighting.digests]));
      if (this.#reloads) this.#judgeReload(findings, sighting);
      else this.#judgeCounts(findings, sighting);
    }
    this.#judgeDigests(findings);
    if (this.#reloads) findings.skip("offsets", "a reload reads ahead of its tables by design");
    if (this.#counts.size === 0) return;
    findings.checked("reader", `${counted(this.#sightings.length, "read")} saw ${counted(states.size, "state")}`);
  }

  #judgeCounts(findings: Findings, { sink, counts, digests, standing, offsets }: Sighting): void {
    const seen = textOf(counts, Object.keys(digests));
    // Checkpoints that add no row cannot be told apart without the ledger, so the output may hold the latest of them.
    const ids = (this.#explained.get(`${sink} ${seen}`) ?? []).filter((id) => !standing || id === standing.checkpoint);
    if (ids.length > 0 || (seen === "" && !standing?.checkpoint)) this.#judgeOffsets(findings, offsets, ids);
    else findings.fail("reader", `A reader saw ${seen || "no rows"}, which no checkpoint gives.`);
  }

  #judgeReload(findings: Findings, { counts, digests, standing }: Sighting): void {
    const rows = Object.keys(digests).reduce((sum, target) => sum + counts[target], 0);
    if (!standing?.reload || this.#reloaded.has(rows)) return;
    findings.fail("reader", `A reader saw ${textOf(counts, [DEAD_LETTERS]) || "no rows"}, which no reload gives.`);
  }

  /** What a change leaves in a table is the database's to say, but it may show only together with the ledger. */
  #judgeDigests(findings: Findings): void {
    const first = new Map<string, string>();
    for (const { sink, digests, standing } of this.#sightings) {
      for (const [target, digest] of standing ? Object.entries(digests) : []) {
        const key = JSON.stringify([sink, target, this.#reloads ? standing?.reload : standing?.checkpoint]);
        if (!first.has(key)) first.set(key, digest);
        if (first.get(key) === digest) continue;
        findings.fail("reader", `A reader saw ${target} change with no ${this.#reloads ? "reload" : "checkpoint"}.`);
      }
    }
  }

  #judgeOffsets(findings: Findings, offsets: Offsets, ids: readonly string[]): void {
    for (const [feed, committed] of offsets) {
      const held = ids.map((id) => this.#held(feed, id));
      for (const [partition, offset] of committed.entries()) {
        const most = Math.max(0, ...held.map((positions) => positions[partition]));
        if (offset <= most) continue;
        const what = `The group's offset was ${grouped(offset)} while the output lacked ${feed.inlet.origin(partition, most)}.`;
        findings.fail("offsets", what);
      }
    }
  }

  #held({ source, inlet }: Feed, id: string): number[] {
    return inlet.offsets?.of(this.#decisions.get(id)?.positions[source] ?? {}) ?? [];
  }
}
