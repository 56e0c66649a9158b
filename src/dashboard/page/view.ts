// What the dashboard's server and its clients say to each other. Rates are by the second, and shares from 0 to 1.

export interface StepView {
  readonly id: string;
  readonly kind: string;
  /** Equal for the steps of one fused loop. */
  readonly node: number;
  readonly fields: readonly string[];
  readonly rate: number;
  readonly taken: number;
  /** In a preview, the rows that it gave. Left out if it was not run. */
  readonly given?: number;
  readonly refused: number;
  /** The share of the workers' time that goes to it or, in a loop, to the loop. */
  readonly busy: number;
  readonly watermark?: string;
  readonly stateBytes?: number;
  /** For a sink, how full the buffer to its target is. */
  readonly unwritten?: number;
  readonly badges: readonly string[];
  readonly actions: readonly string[];
}

export interface EdgeView {
  /** Indexes of steps. */
  readonly from: number;
  readonly to: number;
  readonly output: number;
  readonly rate: number;
  /** Left out inside a loop, which has no buffer. */
  readonly fill?: number;
}

export interface Moment {
  /** In milliseconds since 1970. */
  readonly at: number;
  readonly rate: number;
  readonly lag: number;
}

export interface CheckpointView {
  readonly at: number;
  readonly epoch: number;
  /** In milliseconds, from the barrier on. */
  readonly phases: Readonly<Record<string, number>>;
}

export interface StopView {
  readonly step: string;
  readonly worker: number;
  readonly breakpoint?: number;
  /** Such as `row 42 of 10,000 from partition 3`. */
  readonly place: string;
  readonly row: string;
  readonly key?: string;
  readonly state?: string;
}

export interface DebugView {
  readonly state: "running" | "pausing" | "paused" | "ended";
  readonly stops: readonly StopView[];
  readonly passage?: { readonly gave: readonly string[]; readonly refused?: string };
  readonly breakpoints: readonly { readonly id: number; readonly text: string }[];
  readonly steps: readonly { readonly id: string; readonly fields: readonly string[] }[];
}

export type Command =
  | { readonly do: "show" | "pause" | "resume" | "step" }
  | { readonly do: "clear"; readonly id?: number }
  | {
      readonly do: "break";
      readonly step: string;
      readonly when?: { readonly field: string; readonly comparison: string; readonly value?: string };
    };

export interface RunView {
  readonly pipeline: string;
  /** It is a preview, which has ended: an edge's `rate` is its count of rows. */
  readonly preview?: boolean;
  /** `ready`, `starting`, `recovering`, `standby` or `stopping`. */
  readonly status: string;
  /** What holds the run up, as sentences. */
  readonly troubles: readonly string[];
  readonly workers: number;
  readonly shards: readonly number[];
  readonly committed: { readonly records: number; readonly rows: number; readonly deadLetters: number };
  readonly rate: number;
  readonly lag: number;
  readonly lagUnit: "records" | "bytes";
  readonly epoch: number;
  /** In milliseconds. */
  readonly checkpointAge?: number;
  readonly retentionLeft?: number;
  readonly steps: readonly StepView[];
  readonly edges: readonly EdgeView[];
  readonly bottleneck?: { readonly node: number; readonly why: string };
  readonly moments: readonly Moment[];
  readonly checkpoints: readonly CheckpointView[];
  readonly debug: DebugView;
}

export interface LettersView {
  readonly count: number;
  readonly reasons: readonly { readonly reason: string; readonly count: number }[];
}

export interface LetterView {
  readonly origin: string;
  readonly step: string;
  readonly payload: string;
}

/** By path under `/api/`: what is posted, and what comes back. */
export interface Api {
  run: [Record<string, never>, RunView];
  rows: [{ readonly step: string; readonly output: number }, readonly string[]];
  debug: [Command, DebugView];
  act: [{ readonly step: string; readonly label: string }, null];
  letters: [Record<string, never>, LettersView];
  examples: [{ readonly reason: string }, readonly LetterView[]];
  /** With no reason, all. It gives a sentence. */
  replay: [{ readonly reason?: string }, string];
}
