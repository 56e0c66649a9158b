import { OnceflowError } from "../data/errors.ts";
import type { Outcome } from "../runtime/events.ts";

/** Makes an outcome other than `done` the failure of its action. */
export function requireDone(outcome: Outcome, signal: AbortSignal): void {
  if (outcome.kind === "done") return;
  if (outcome.kind === "failed") throw outcome.error;
  signal.throwIfAborted();
  const message =
    outcome.kind === "conflict"
      ? `${outcome.pipeline} cannot go on exactly once. ${outcome.conflicts.map(({ what }) => what).join(" ")} See "onceflow resolve".`
      : `Another copy of ${outcome.pipeline} has taken over.`;
  throw new OnceflowError("fatal", "PIPELINE_STOPPED", message);
}
