import type { Batch } from "../data/batch.ts";
import type { Schema } from "../data/types.ts";
import type { Backlog } from "../sources/source.ts";
import type { KeyedState } from "../state/keyed-state.ts";
import type { Table } from "../state/table.ts";
import type { Words } from "../state/words.ts";
import type { Halt } from "./halt.ts";

/** An operator is not done yet. The runtime lets other steps run, then calls it again with this cursor. */
export interface Pause {
  readonly cursor: number;
  /** Something to wait for first. If it rejects, the run fails with that error. */
  readonly until?: Promise<unknown>;
  /**
   * Set if it stands between two rows: all before this one have been emitted, and it keeps nothing of the rest. The
   * debugger may then give it those as other batches.
   */
  readonly row?: number;
}

/**
 * The unit of progress. Every step in every worker goes through the same turns in the same order, and
 * a turn brings at most one piece of one partition. So a result does not depend on the number of workers.
 */
export interface Turn {
  /** The id of the source that the turn comes from. Undefined for a barrier and for a tick of the clock. */
  readonly source?: string;
  readonly partition?: string;
  /** Changes in the source's partitions, which hold from the start of this turn. */
  readonly backlog?: Readonly<Record<string, Backlog>>;
  /** The source has ended. `drain`: its windows close. `keep`: they stay open for the next run. */
  readonly end?: "drain" | "keep";
  /** How many of the piece's first records had been read before a rewind. */
  readonly reread?: number;
  /** Set on a barrier: the epoch that it ends. */
  readonly barrier?: number;
  /** The watermarks that other shards let steps go on to, by step. */
  readonly heard?: Readonly<Record<string, number>>;
  /** The id of the sort that is to give rows now. All sources have ended. */
  readonly flush?: string;
  /** The wall clock when the turn was dealt, in milliseconds since 1970. Turns come about each second at least. */
  readonly now: number;
}

export interface OperatorContext {
  /** The schema of the batches that come in, after planning. */
  readonly input: Schema;
  /** The schema of each output, after planning. */
  readonly outputs: readonly Schema[];
  /** The turn being processed. */
  readonly turn: Turn;
  /** The ids of the sources that feed this step. */
  readonly sources: readonly string[];
  /** The input's watermark as the last turn ended, in microseconds: it holds for rows that carry none. */
  readonly watermark: number;
  /** This step's checkpointed state. Only for steps with a signature. It is restored before the first call. */
  readonly state: KeyedState;
  /** After a rewind: the time before which all windows have been written, so the watermark starts there. */
  readonly floor?: number;
  /** Present if the run is observed. A loop that calls user code asks it before each row. */
  readonly halt?: Halt;
  /** Aborted when this worker is given up. */
  readonly signal: AbortSignal;
  /** Queues a batch, which nobody changes afterwards. After a few MiB, return a `Pause`. */
  emit(batch: Batch, output?: number): void;
  /** In a turn that flushes this step: it has more to give, so another is wanted. */
  again(): void;
  /** Counts rows that came from other shards, and so have no records that the flood rule could count. */
  crossed?(rows: number): void;
  /** Makes a dead letter of a row. `as` gives the step to name, and the batch's schema if it is not the input's. */
  refuse(batch: Batch, row: number, reason: string, as?: { readonly step: string; readonly schema?: Schema }): void;
}

/** One step in one worker. It is synchronous, and knows nothing of checkpoints but its state. A throw stops the run. */
export interface Operator {
  /** Processes the batch from row `cursor`, which is 0 unless this call continues a pause. */
  push(batch: Batch, cursor: number): Pause | undefined;
  /**
   * Ends the turn: everything held back outside the state must be emitted now. `watermark` is the input's:
   * `-Infinity` with no event time, and `Infinity` once drained. After a pause it is called again.
   */
  advance?(watermark: number): Pause | undefined;
  /** The output's watermark after `advance`, if it is not the input's. */
  watermark?(): number;
  /**
   * For `eventTime`, after `advance`: the watermark that its state holds, the newest time that it has seen, and where
   * the watermark would be if no partition were behind.
   */
  clock?(): { readonly watermark: number; readonly newest: number; readonly reach: number } | undefined;
  /** For a step with a `clock`, before `advance`: other shards let its watermark go on to this. */
  hear?(watermark: number): void;
  /** For the debugger: what the step holds for the key of a row that it has yet to take. It changes no state. */
  peek?(table: Table, key: Words, batch: Batch, row: number): unknown;
  /** For an observed loop: by link, the rows that got no further. Its reader empties it. */
  readonly dropped?: Float64Array;
}
