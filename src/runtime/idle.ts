import { releaseSpares } from "../data/buffers.ts";
import { requireUnmoved } from "../recovery/restore.ts";
import type { Clock } from "./clock.ts";
import type { Started } from "./start.ts";

/** In milliseconds. */
const CHECK_EVERY = 1000;

/** For a barrier with nothing to commit. The run would not notice that it was replaced, or that the lead lost commits. */
export function idleCheck(clock: Clock, { ledger, committer }: Started): () => Promise<void> {
  let checkedAt = clock.elapsed();
  return async () => {
    releaseSpares();
    const now = clock.elapsed();
    if (now - checkedAt < CHECK_EVERY) return;
    checkedAt = now;
    await requireUnmoved(ledger, committer.entry);
  };
}
