import { contextOf } from "../checkpoint/letter-context.ts";
import { owedTo } from "../checkpoint/owed.ts";
import { type Reentry, reentryOf } from "../plan/reentry.ts";
import { Lacking } from "../recovery/lacking.ts";
import { NewerChanges } from "../recovery/newer.ts";
import type { LetterStore, QueuedLetter } from "../sinks/letters.ts";
import type { Source } from "../sources/source.ts";
import type { Attempt } from "./attempt.ts";
import type { Dealer } from "./dealer.ts";
import type { Started } from "./start.ts";

/** Each promise tells whether the run is still reading. */
export interface ReplayHost {
  /** Waits until another piece may be dealt. */
  room(): Promise<boolean>;
  /** Waits until all that was dealt has been committed. */
  checkpoint(): Promise<boolean>;
  changed(): void;
}

const RETIRED = "A reset has had its record read again, so it could load twice.";
const ASIDE = "A rewind has set it aside until its record has been read again. Let the pipeline catch up first.";
const REBUILT = "A rewind has had its record read again for every table that lacked it, so it could load twice.";
const UNDATED = "After a rewind its time tells which tables lack it, and no time can be read from it.";
const REREADING = "It could overwrite a newer change that the pipeline has not read again yet. Let it catch up first.";
const RELOADS = "Each run replaces all rows of the table. Correct the input, and run again.";
/** From the reason that a sliding window gives. */
const PARTLY_COUNTED = "counts only in any that are open";

interface Routed {
  readonly letter: QueuedLetter;
  readonly reentry: Reentry;
  readonly partition: string;
  readonly position: number;
  /** Letters that differ in this cannot share a piece. */
  readonly header: string | undefined;
}

/** Runs of letters that can share a piece, with each partition's in their first order. */
function piecesOf(routed: readonly Routed[]): Routed[][] {
  const pieces: Routed[][] = [];
  const order = (a: Routed, b: Routed) =>
    a.partition === b.partition ? a.position - b.position : a.partition < b.partition ? -1 : 1;
  for (const one of routed.toSorted(order)) {
    const last = pieces.at(-1);
    if (last?.[0].reentry === one.reentry && last[0].header === one.header) last.push(one);
    else pieces.push([one]);
  }
  return pieces;
}

/** Sends the queued dead letters in again beside a run's input, a page to a checkpoint. */
export class Replayer {
  /** The run must not end yet. */
  busy = false;
  /** No source may deal a piece, since it could hold a newer change than those that were looked at. */
  holding = false;
  readonly #attempt: Attempt;
  readonly #started: Started;
  readonly #dealer: Dealer;
  readonly #host: ReplayHost;
  readonly #lacking: Lacking;
  readonly #reentries = new Map<string, Reentry | string>();

  constructor(attempt: Attempt, started: Started, dealer: Dealer, host: ReplayHost) {
    this.#attempt = attempt;
    this.#started = started;
    this.#dealer = dealer;
    this.#host = host;
    this.#lacking = new Lacking(started.plan);
  }

  /** Sets to work if the ledger last showed queued letters. */
  look(): void {
    // A letter could not go through the steps that are only played back.
    if (this.#started.plan.script) return;
    const store = this.#started.ledger.letters;
    if (this.busy || !store?.waiting) return;
    this.busy = true;
    this.#drain(store).catch(this.#attempt.fail);
  }

  async #drain(store: LetterStore): Promise<void> {
    for (;;) {
      // Taken first, since the checkpoint that catches up may change what the page's letters owe.
      const rereading = !!this.#started.committer.entry.past?.rewound;
      const page = await store.queued();
      if (page.length === 0) break;
      if (!(await this.#replay(store, page, rereading))) return;
    }
    this.busy = false;
    this.#host.changed();
  }

  async #route(letter: QueuedLetter, rereading: boolean): Promise<Routed | string> {
    if (this.#started.reloads) return RELOADS;
    if (letter.context === undefined) return RETIRED;
    if (letter.reason.includes(PARTLY_COUNTED)) return "It counts in some of its sliding windows already.";
    if (letter.aside && rereading) return ASIDE;
    const only = await this.#lacking.of(letter);
    if (only === null) return UNDATED;
    const { source, partition, position = 0, header, row: place } = contextOf(letter);
    const sent = { step: letter.step, source: place === undefined ? source : undefined, place, only };
    const key = JSON.stringify(sent);
    const reentry = this.#reentries.get(key) ?? reentryOf(this.#started.plan, sent);
    this.#reentries.set(key, reentry);
    if (typeof reentry === "string") return reentry;
    if (letter.aside && only?.length === 0) return REBUILT;
    if (rereading && reentry.keys.length > 0) return REREADING;
    return {
      letter: { ...letter, owed: only && owedTo(only) },
      reentry,
      partition: `${source} ${partition}`,
      position,
      header: JSON.stringify(header),
    };
  }

  async #replay(store: LetterStore, page: readonly QueuedLetter[], rereading: boolean): Promise<boolean> {
    const held = new Map<QueuedLetter, string>();
    const routed: Routed[] = [];
    for (const letter of page) {
      const one = await this.#route(letter, rereading);
      if (typeof one === "string") held.set(letter, one);
      else routed.push(one);
    }
    for (const [letter, why] of await this.#overtaken(store, routed)) held.set(letter, why);
    for (const piece of piecesOf(routed.filter(({ letter }) => !held.has(letter)))) {
      if (!(await this.#host.room())) return false;
      const { source, way } = piece[0].reentry;
      this.#dealer.replay(
        source,
        way,
        piece.map(({ letter }) => letter),
      );
    }
    this.holding = false;
    const committed = this.#host.checkpoint();
    if (held.size > 0) await store.hold(held);
    return committed;
  }

  /** Looks for newer changes while the sources go on, then holds them and looks at what they dealt meanwhile. */
  async #overtaken(store: LetterStore, routed: readonly Routed[]): Promise<(readonly [QueuedLetter, string])[]> {
    const { signal, notice } = this.#attempt;
    const guarded = [...new Set(routed.map(({ reentry }) => reentry))].filter(({ keys }) => keys.length > 0);
    const searches = guarded.map((reentry) => ({ reentry, search: new NewerChanges(reentry, store) }));
    for (const { reentry, search } of searches)
      await search.watch(routed.filter((one) => one.reentry === reentry).map(({ letter }) => letter));
    for (const holding of searches.length > 0 ? [false, true] : []) {
      this.holding = holding;
      for (const { reentry, search } of searches) {
        const dealt = this.#dealer.positionsOf(reentry.source as Source);
        await search.readTo(dealt, { pipeline: this.#started.plan.name, signal, notice });
      }
    }
    return searches.flatMap(({ search }) => [...search.held]);
  }
}
