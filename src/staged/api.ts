import type * as running from "./run.ts";
import type * as reading from "./status.ts";

export type { StagedOptions } from "./run.ts";
export type { StageStatus } from "./status.ts";

/**
 * Runs a pipeline over finite input one step at a time, on the calling thread, and spools each step's output. Run
 * again after a failure, it skips the steps that are completed and unchanged. It never rejects.
 */
export const runStaged: typeof running.runStaged = async (...given) => (await import("./run.ts")).runStaged(...given);

/** The stages of a staged run that has not succeeded yet, or undefined if there is none. It connects to nothing. */
export const stagedStatus: typeof reading.stagedStatus = async (...given) =>
  (await import("./status.ts")).stagedStatus(...given);

/** Deletes a staged run's journal and spools, and tells whether there were any. What it has committed stays. */
export const clearStaged: typeof running.clearStaged = async (...given) =>
  (await import("./run.ts")).clearStaged(...given);
