import type { Conflict, OnceflowError } from "../data/errors.ts";
import type { Checkpoint, Totals } from "../sinks/ledger.ts";
import type { SourceProgress } from "../sources/source.ts";

/** The steps of a checkpoint, then those of a start or recovery, in order. */
export const PHASES = [
  "barrier",
  "stage",
  "prepare",
  "snapshot",
  "decide",
  "follow",
  "acknowledge",
  "claim",
  "restore",
  "replay",
] as const;

export type Phase = (typeof PHASES)[number];

/** The one stream that progress, logs and the fault harness read. Listeners are called synchronously. */
export type RunEvent =
  /** Reading begins, at first and after each recovery. */
  | {
      readonly kind: "started";
      readonly pipeline: string;
      readonly from: Checkpoint | undefined;
      readonly workers: number;
      readonly state: "none" | "local" | "rebuilt";
    }
  | { readonly kind: "phase"; readonly phase: Phase; readonly edge: "before" | "after"; readonly epoch: number }
  /** A checkpoint has been decided. `added` is its share and `run` this run's. */
  | { readonly kind: "checkpoint"; readonly checkpoint: Checkpoint; readonly added: Totals; readonly run: Totals }
  /** A few times a second. `records` counts those decoded in this run, committed or not. */
  | {
      readonly kind: "progress";
      readonly records: number;
      readonly finite: boolean;
      readonly sources: Readonly<Record<string, SourceProgress>>;
    }
  | { readonly kind: "notice"; readonly code: string; readonly message: string }
  /** A passing error. The start path is taken again after `delay` milliseconds. */
  | { readonly kind: "recovering"; readonly error: OnceflowError; readonly delay: number };

export type Ending =
  /** The input ended, or the run was asked to stop and took a last checkpoint. */
  | { readonly kind: "done" | "stopped" }
  /** Another copy claimed the ledger. */
  | { readonly kind: "replaced" }
  /** Exactness is impossible until `resolve` accepts these. */
  | { readonly kind: "conflict"; readonly conflicts: readonly Conflict[] }
  | { readonly kind: "failed"; readonly error: OnceflowError };

/** How a run ended, and what it committed. */
export type Outcome = Ending & {
  readonly pipeline: string;
  readonly committed: Totals;
  /** The commonest reasons among this run's dead letters, commonest first. */
  readonly reasons: readonly { readonly reason: string; readonly count: number }[];
};
