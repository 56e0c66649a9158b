import type { DeadLetter } from "../sinks/ledger.ts";
import type { OpenDestination } from "./destination.ts";
import { FloodGuard } from "./flood.ts";
import type { Parcel } from "./outbox.ts";

/** What a follower made of its rows of a decided checkpoint. */
export interface Followed {
  readonly follower: OpenDestination;
  readonly rows: number;
  /** For the rows that it refused. The next checkpoint commits them. */
  readonly letters: readonly DeadLetter[];
}

export const rowsIn = (parcels: readonly Pick<Parcel, "rows">[]) => parcels.reduce((sum, { rows }) => sum + rows, 0);

const COMMITTED =
  "That sink has committed the checkpoint without them. Fix the cause, pass --max-rejected 1 once to keep them as dead letters, and replay those.";

/** The flood rule for the rows that followers refuse after a decision. A flood leaves them in the outbox. */
export class LateFloodGuard {
  readonly #share: number;
  readonly #guards = new Map<OpenDestination, FloodGuard>();

  constructor(share: number) {
    this.#share = share;
  }

  /** `barren`: a finite load has ended, and has as many dead letters as records. */
  async review(followed: readonly Followed[], barren: boolean): Promise<void> {
    for (const { follower, rows, letters } of followed) {
      const { sink, receipt } = follower;
      const guard = this.#guards.get(follower) ?? new FloodGuard(this.#share, receipt ? undefined : COMMITTED);
      this.#guards.set(follower, guard);
      try {
        guard.observeUnordered(`the ${sink.kind} sink`, rows, letters);
        if (barren) guard.requireOneGood();
      } catch (flood) {
        await receipt?.retract();
        throw flood;
      }
    }
  }
}
