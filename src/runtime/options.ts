import type { Pipeline } from "../plan/plan.ts";
import type { Sink } from "../sinks/sink.ts";
import type { RunEvent } from "./events.ts";
import type { Debugger } from "./probes/debugger.ts";

/**
 * A module whose default export is a pipeline: a path or a file URL, TypeScript or JavaScript. Each worker
 * thread imports it. A pipeline given as an object runs on the calling thread, which suits tests.
 */
export type Program = string | URL | Pipeline;

export interface ProgramOptions {
  /** Given to the pipeline's function. Plain data. */
  readonly params?: unknown;
  /** In place of the pipeline's own name. */
  readonly name?: string;
  /** The folder for local snapshots, and for the ledger if no database keeps that. Default: `.onceflow`. */
  readonly state?: string;
  /** The database that keeps the ledger, such as `postgres(url)`. Default: the first sink that can. */
  readonly ledger?: { readonly sink: Sink };
}

export interface RunOptions extends ProgramOptions {
  /** In milliseconds. Default: 1000, or a minute with files to write. A checkpoint comes sooner when it is full. */
  readonly checkpointEvery?: number;
  /**
   * The size that checkpoints grow to while their commits are quick. Default: 32 MiB, 16 for plain appends to
   * PostgreSQL, or 128 with files.
   */
  readonly checkpointBytes?: number;
  /** Default: one for each core but one, up to 4. */
  readonly workers?: number;
  /** `end`: stop at the end seen at start. `follow`: go on until stopped. Default: Kafka is followed, files end. */
  readonly until?: "end" | "follow";
  /** Close all windows when the input ends, also if it is Kafka. */
  readonly drain?: boolean;
  /** The share of 1,000 or more consecutive records that may be refused. Default: 0.5. With 1, nothing is a flood. */
  readonly maxRejected?: number;
  /** The bytes of keyed state kept in memory, over all workers. The rest spills to the state folder. */
  readonly stateMemory?: number;
  /** The bytes that may wait on one edge. */
  readonly bufferBytes?: number;
  /** Whether the planner rewrites the plan. Default: true. */
  readonly optimize?: boolean;
  /** How long to try, in milliseconds, for servers that this run has never reached. Default: 30,000. */
  readonly connectTimeout?: number;
  /** Adds `chart` and `flow` events, which tell what each step does. */
  readonly observe?: boolean;
  /** Pauses the run and stops it on rows. It implies `observe`, and adds `sample` events. */
  readonly debug?: Debugger;
  /** In an observed run, the rows that a step takes between two looks for a pause. Default: 1. */
  readonly pauseCheckEvery?: number;
  /** Shares this many shards with all other processes that run the pipeline so. `workers` is then for each shard. */
  readonly shards?: number;
  /** How long, in milliseconds, a silent process keeps its shards. Default: 10,000. */
  readonly sessionTimeout?: number;
  /** How many of a process's shards may have a checkpoint open in PostgreSQL at once. Default: 4. */
  readonly connections?: number;
  /** Aborting it takes a last checkpoint and ends the run. */
  readonly signal?: AbortSignal;
  readonly onEvent?: (event: RunEvent) => void;
}
