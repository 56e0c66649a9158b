import type { Difference, TableAudit } from "../checks/compare.ts";
import type { CheckResult } from "../checks/findings.ts";
import type { FaultKind } from "../faults/table.ts";

/** Times are in milliseconds, counted from when the first loader was started. */
export interface FaultRecord {
  readonly kind: FaultKind;
  readonly at: number;
  /** It struck, with records pending. One that missed is tried again, and each try has a record. */
  readonly fired: boolean;
  /** What shows that it struck. */
  readonly proof: string;
  /** The records that had been produced and not loaded when it struck. */
  readonly pending: number;
  /** How long it was from the strike until the output had caught up, outage included. Left out if it never did. */
  readonly recovery?: number;
}

/** A checkpoint or, for a command, a read that found more rows. */
export interface Step {
  readonly at: number;
  readonly produced: number;
  readonly loaded: number;
}

/** Plain data. `JSON.stringify` gives the JSON report. */
export interface ChaosReport {
  readonly version: 1;
  /** The pipeline's file, or the command. */
  readonly subject: string;
  readonly seed: number;
  /** What makes the same input and the same faults again. The timing of real processes still differs. */
  readonly repeat: string;
  readonly passed: boolean;
  /** What the failed checks found. Empty if the run passed. */
  readonly problems: readonly string[];
  readonly checks: readonly CheckResult[];
  readonly faults: readonly FaultRecord[];
  /** How many faults were planned and begun, whatever their tries. */
  readonly drawn: number;
  readonly leftOut: readonly { readonly kind: FaultKind; readonly reason: string }[];
  readonly checkpoints: readonly Step[];
  readonly records: number;
  readonly tables: readonly TableAudit[];
  /** Up to 100 lost and 100 doubled rows of each table. */
  readonly differences: readonly Difference[];
  /** How often the reader found that the group's offsets had moved. */
  readonly offsetMoves: number;
  /** Where the group's offsets ended, and the topic, for each partition of each topic. */
  readonly offsets: readonly { readonly committed: number; readonly end: number }[];
  /** How often a command ended by itself and was started again. */
  readonly restarts: number;
  readonly duration: number;
}
