import { blockersOf, retentionDeadlines } from "../../recovery/risks.ts";
import type { Attempt } from "../attempt.ts";
import { sleep } from "../clock.ts";
import type { Started } from "../start.ts";

/** In milliseconds. */
const RETENTION_EVERY = 30_000;
const BLOCKERS_EVERY = 2000;

/** A look that fails is only missed: what matters about the fault, the run itself will meet and report. */
async function every({ clock, signal }: Attempt, delay: number, look: () => Promise<void>): Promise<void> {
  while (!signal.aborted) {
    await look().catch(() => undefined);
    await sleep(clock, delay, signal);
  }
}

/**
 * Asks, beside the run, when retention would take unread records, and who holds up a slow commit. `committing` gives
 * the epoch of the commit under way, if there is one.
 */
export function lookOut(attempt: Attempt, started: Started, committing: () => number | undefined): void {
  void every(attempt, RETENTION_EVERY, async () => {
    const deadlines = await retentionDeadlines(started, started.committer.entry.positions);
    attempt.emit({ kind: "retention", deadlines });
  });
  let before: number | undefined;
  void every(attempt, BLOCKERS_EVERY, async () => {
    const slow = before !== undefined && before === committing();
    before = committing();
    if (!slow) return;
    const blockers = await blockersOf(started);
    if (before === committing()) attempt.emit({ kind: "blocked", blockers });
  });
}
