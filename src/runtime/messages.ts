import type { RecordRefusal } from "../checkpoint/dead-letters.ts";
import type { ClockReading } from "../checkpoint/past.ts";
import type { Batch } from "../data/batch.ts";
import type { ErrorKind } from "../data/errors.ts";
import type { Schema } from "../data/types.ts";
import type { Turn } from "../operators/operator.ts";
import type { PlanOptions } from "../plan/plan.ts";
import type { Way } from "../plan/reentry.ts";
import type { DeadLetter, Rewound, Segment } from "../sinks/ledger.ts";
import type { Piece } from "../sources/source.ts";
import type { StateOptions } from "../state/state.ts";
import type { FromObserver, ObserveSetup, ToObserver } from "./probes/orders.ts";

/** One end of an ordered channel: a `MessagePort`, a `Worker`, or a stand-in within one thread. */
export interface Port<Out, In> {
  postMessage(message: Out, transfer?: readonly ArrayBuffer[]): void;
  on(event: "message", listener: (message: In) => void): unknown;
}

export interface DealtTurn extends Turn {
  readonly number: number;
  /** The worker that gets the piece. */
  readonly owner: number;
  /** Set if the piece holds dead letters. With no `source` they are rows. */
  readonly replay?: Way;
  /** What a script tells its stand-ins. Plain data. */
  readonly cue?: unknown;
}

/** What a worker builds its own plan from. */
export interface Planning {
  readonly params: unknown;
  readonly planOptions: PlanOptions;
  /** What the worker's own plan must look like. */
  readonly outline: string;
}

export interface Setup {
  /** By the index of the sink's node. */
  readonly sinks: Readonly<Record<number, { readonly recipe: unknown; readonly follows: boolean }>>;
  readonly state: StateOptions;
  readonly bufferBytes: number;
  readonly rewound?: Rewound;
}

export type ToWorker =
  | ({ readonly kind: "plan" } & Planning)
  | ({ readonly kind: "setup" } & Setup)
  | { readonly kind: "restore"; readonly segments: readonly Segment[] }
  /** Comes before the first turn, if at all. */
  | { readonly kind: "observe"; readonly setup: ObserveSetup }
  | { readonly kind: "order"; readonly order: ToObserver }
  | { readonly kind: "turn"; readonly turn: DealtTurn; readonly piece?: Piece }
  /** A sink has taken this many of a node's bytes. */
  | { readonly kind: "credit"; readonly node: number; readonly bytes: number };

/** What a worker sends within a turn. */
export type Output =
  /** The piece has been decoded, and comes back to be kept. `bytes` is its size unpacked. */
  | { readonly kind: "decoded"; readonly piece: Piece; readonly records: number; readonly bytes: number }
  | { readonly kind: "found"; readonly schema: Schema }
  | {
      readonly kind: "rows";
      readonly node: number;
      readonly chunk: unknown;
      readonly rows: number;
      readonly bytes: number;
      readonly origins: Uint32Array | undefined;
      readonly batch: Batch | undefined;
    };

/** What a worker has gathered once all its steps have ended a turn. */
export interface TurnReport {
  readonly refusals: RecordRefusal[];
  readonly letters: DeadLetter[];
  readonly segments: Segment[];
  readonly clocks: ClockReading[];
  /** The step that the turn flushes has more to give. */
  again?: boolean;
  /** The rows that came from other shards. */
  crossed?: number;
  /** The bytes of state beyond its budget that the worker holds until the next barrier. */
  evicted?: number;
}

export type FromWorker =
  /** Answers `setup` and each `restore`. */
  | { readonly kind: "ready" }
  | { readonly kind: "observed"; readonly message: FromObserver }
  | { readonly kind: "output"; readonly turn: number; readonly output: Output }
  | { readonly kind: "mark"; readonly turn: number; readonly report: TurnReport }
  | {
      readonly kind: "failed";
      readonly error: { readonly kind: ErrorKind; readonly code: string; readonly message: string };
      readonly cause: Error | undefined;
    };

/** Between workers, about one input of one node. */
export type ToPeer = { readonly node: number; readonly input: number } & (
  | { readonly kind: "batch"; readonly turn: number; readonly batch: Batch; readonly bytes: number }
  | { readonly kind: "mark"; readonly turn: number; readonly watermark: number }
  | { readonly kind: "credit"; readonly bytes: number }
);

/** A worker's place among the others. */
export interface Seat {
  readonly index: number;
  /** By worker. Its own entry is undefined. */
  readonly peers: readonly (Port<ToPeer, ToPeer> | undefined)[];
}
