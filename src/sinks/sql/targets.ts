import type { Conflict } from "../../data/errors.ts";

/** For a target that a pipeline has written to, and that is now gone or, if `replaced`, another table. */
export function lostTarget(name: string, replaced: boolean): Conflict {
  return {
    code: replaced ? "TARGET_REPLACED" : "TARGET_DROPPED",
    what: replaced
      ? `The table ${name} is not the one that this pipeline has written to: it was re-created or replaced.`
      : `The table ${name}, which this pipeline has written to, was dropped or renamed.`,
    consequence: `Loading goes on from the last checkpoint, so ${name} does not get the rows that were loaded before.`,
  };
}
