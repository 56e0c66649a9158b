import { contextOf } from "../checkpoint/letter-context.ts";
import { type Reentry, reentryOf } from "../plan/reentry.ts";
import { NewerChanges } from "../recovery/newer.ts";
import type { LetterStore, QueuedLetter } from "../sinks/ledger.ts";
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

const RETIRED = "A reset or a rewind has had its record read again, so it could load twice.";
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
  readonly #reentries = new Map<string, Reentry | string>();

  constructor(attempt: Attempt, started: Started, dealer: Dealer, host: ReplayHost) {
    this.#attempt = attempt;
    this.#started = started;
    this.#dealer = dealer;
    this.#host = host;
  }

  /** Sets to work if the ledger last showed queued letters. */
  look(): void {
    const store = this.#started.ledger.letters;
    if (this.busy || !store?.waiting) return;
    this.busy = true;
    this.#drain(store).catch(this.#attempt.fail);
  }

  async #drain(store: LetterStore): Promise<void> {
    for (let page = await store.queued(); page.length > 0; page = await store.queued()) {
      if (!(await this.#replay(store, page))) return;
    }
    this.busy = false;
    this.#host.changed();
  }

  #reentryOf(letter: QueuedLetter, source: string | undefined): Reentry | string {
    if (this.#started.reloads) return RELOADS;
    if (letter.context === undefined) return RETIRED;
    if (letter.reason.includes(PARTLY_COUNTED)) return "It counts in some of its sliding windows already.";
    const key = JSON.stringify([source, letter.step]);
    const reentry = this.#reentries.get(key) ?? reentryOf(this.#started.plan, source, letter.step);
    this.#reentries.set(key, reentry);
    const rereading = this.#started.committer.entry.past?.rewound;
    return rereading && typeof reentry !== "string" && reentry.keys.length > 0 ? REREADING : reentry;
  }

  async #replay(store: LetterStore, page: readonly QueuedLetter[]): Promise<boolean> {
    const held = new Map<QueuedLetter, string>();
    const routed = page.flatMap((letter): Routed[] => {
      const { source, partition, position = 0, header } = contextOf(letter);
      const reentry = this.#reentryOf(letter, source);
      if (typeof reentry !== "string")
        return [{ letter, reentry, partition: `${source} ${partition}`, position, header: JSON.stringify(header) }];
      held.set(letter, reentry);
      return [];
    });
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
