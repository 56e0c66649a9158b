import type { Batch } from "../data/batch.ts";
import type { Checkpoint, DeadLetter, LedgerEntry, Segment } from "../sinks/ledger.ts";
import type { SinkTransaction } from "../sinks/sink.ts";
import type { KeptPiece, RecordRefusal, ReplayedPiece } from "./dead-letters.ts";
import type { OpenDestination } from "./destination.ts";
import type { Parcel } from "./outbox.ts";
import type { ClockReading } from "./past.ts";

/** What is remembered of a written chunk, to make dead letters and the outbox from. */
export interface Staged {
  readonly turn: number;
  readonly input: number;
  readonly rows: number;
  readonly origins: Uint32Array | undefined;
  /** Kept by the lead for rows whose letters would hold them. */
  readonly batch: Batch | undefined;
  /** Kept for a follower. */
  readonly parcel: Parcel | undefined;
}

export interface Staging {
  readonly transaction: SinkTransaction;
  readonly writes: Staged[];
}

/** A checkpoint in the making: all that came out of the workers since the last barrier. */
export class Draft {
  readonly checkpoint: Checkpoint;
  /** By turn, in turn order. */
  readonly pieces = new Map<number, KeptPiece>();
  /** By turn. */
  readonly replays = new Map<number, ReplayedPiece>();
  /** Letters that need no piece. */
  readonly letters: DeadLetter[] = [];
  readonly segments: Segment[] = [];
  /** By step, as at the barrier. */
  readonly clocks = new Map<string, ClockReading>();
  /** The rows that came from other shards. */
  crossed = 0;
  readonly #stagings = new Map<OpenDestination, Staging>();

  constructor(checkpoint: Checkpoint) {
    this.checkpoint = checkpoint;
  }

  get empty(): boolean {
    const { pieces, replays, letters, segments } = this;
    return pieces.size + replays.size + letters.length + segments.length + this.#stagings.size === 0;
  }

  /** Refuses a record of a turn's piece. */
  refuse(turn: number, refusal: RecordRefusal): void {
    ((this.pieces.get(turn) ?? this.replays.get(turn)) as KeptPiece | ReplayedPiece).refusals.push(refusal);
  }

  staging(destination: OpenDestination): Staging {
    const staging = this.#stagings.get(destination) ?? {
      transaction: destination.session.begin(this.checkpoint),
      writes: [],
    };
    this.#stagings.set(destination, staging);
    return staging;
  }
}

/** What the sources had read when a barrier was dealt. */
export interface Barrier {
  readonly positions: LedgerEntry["positions"];
  /** The positions differ from the last barrier's. */
  readonly moved: boolean;
  /** What they had deposited since the last barrier. */
  readonly deposits: readonly Segment[];
  /** All sources had come to their end. */
  readonly final: boolean;
}
