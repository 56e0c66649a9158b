import { blockersOf, retentionDeadlines } from "../../recovery/risks.ts";
import type { Attempt } from "../attempt.ts";
import { sleep } from "../clock.ts";
import type { Started } from "../start.ts";

/** In milliseconds. */
const RETENTION_EVERY = 30_000;
const BLOCKERS_EVERY = 2000;
const LAG_EVERY = 1000;
/** With hundreds of topics or thousands of files a look takes a while, and the rest is then this many times as long. */
const REST = 20;

/** A look that fails is only missed: what matters about the fault, the run itself will meet and report. */
export async function every({ clock, signal }: Attempt, delay: number, look: () => Promise<void>): Promise<void> {
  while (!signal.aborted) {
    const began = clock.elapsed();
    await look().catch(() => undefined);
    await sleep(clock, Math.max(delay, Math.min(RETENTION_EVERY, REST * (clock.elapsed() - began))), signal);
  }
}

/**
 * Asks, beside the run, how far the input has grown, when retention would take unread records, and who holds up a slow
 * commit. `committing` gives the epoch of the commit under way, if there is one.
 */
export function lookOut(attempt: Attempt, started: Started, committing: () => number | undefined): void {
  void every(attempt, RETENTION_EVERY, async () => {
    const deadlines = await retentionDeadlines(started, started.committer.entry.positions);
    attempt.emit({ kind: "retention", deadlines });
  });
  void every(attempt, LAG_EVERY, async () => {
    for (const { session } of started.sources) if (!session.finite) await session.measure?.();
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
