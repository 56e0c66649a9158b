import type { Conflict, OnceflowError } from "../data/errors.ts";
import type { Checkpoint, Totals } from "../sinks/ledger.ts";
import type { Blocker } from "../sinks/sink.ts";
import type { SourceProgress } from "../sources/source.ts";
import type { Chart } from "./probes/chart.ts";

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

/** What one step has done since the last `flow` event, in all workers together, and how it stands. */
export interface StepFlow {
  readonly id: string;
  /** Rows, committed or not. `given` is by output, and for a sink it is what it has not refused. */
  readonly taken: number;
  readonly given: readonly number[];
  /** Its dead letters, once they are committed. */
  readonly refused: number;
  /** Milliseconds spent working, or waiting for a service or the disk. A fused loop's are all with its first step. */
  readonly busy: number;
  /** In microseconds since 1970. */
  readonly watermark: number | undefined;
  /** As at the last barrier. */
  readonly stateBytes: number;
  /** For a sink, how full the buffer to its target is, from 0 to 1. */
  readonly unwritten: number;
}

/** The one stream that progress, logs, telemetry and the fault harness read. Listeners are called synchronously. */
export type RunEvent = Happening & {
  /** With `shards`, the one that it comes from. */
  readonly shard?: number;
};

type Happening =
  /** With `shards`, at each change: those that this process runs. A `member` of the group with none is a standby. */
  | {
      readonly kind: "shards";
      readonly pipeline: string;
      readonly count: number;
      readonly held: readonly number[];
      readonly member: boolean;
    }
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
  /** With `observe`, after each start: the steps that `flow` events speak of. */
  | {
      readonly kind: "chart";
      readonly pipeline: string;
      readonly workers: number;
      readonly chart: Chart;
      /** When the checkpoint that reading goes on from was decided, in milliseconds since 1970. */
      readonly decidedAt: number | undefined;
    }
  /** With `observe`: a barrier has gone through, and whatever came before it is in every sink. */
  | { readonly kind: "through" }
  /** With `observe`, twice a minute. By source id, when retention may first delete a record that is not committed. */
  | { readonly kind: "retention"; readonly deadlines: Readonly<Record<string, number>> }
  /** With `observe`, every few seconds while a commit is slow: whose locks it waits for. */
  | { readonly kind: "blocked"; readonly blockers: readonly Blocker[] }
  /** With `observe`, a few times a second. It covers the last `span` milliseconds, in the chart's order. */
  | {
      readonly kind: "flow";
      readonly span: number;
      readonly steps: readonly StepFlow[];
      /** By edge, how full its buffer is, from 0 to 1. */
      readonly fills: readonly number[];
      /** The same for the workers' queue of pieces, and for the open checkpoint. At 1 the sources wait. */
      readonly intake: { readonly turns: number; readonly checkpoint: number };
      /** For how many milliseconds a worker has been inside one call of an operator. */
      readonly longestCall: number;
    }
  /** With `debug`, every few seconds: some rows that a step has given, as JSON. */
  | { readonly kind: "sample"; readonly step: string; readonly output: number; readonly rows: readonly string[] }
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
  /** The kind of the sink that keeps the ledger and the dead letters, once the run has found it. */
  readonly lead?: string;
  /** The commonest reasons among this run's dead letters, commonest first. */
  readonly reasons: readonly { readonly reason: string; readonly count: number }[];
};
