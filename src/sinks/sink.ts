import type { Batch } from "../data/batch.ts";
import type { Conflict, Refusal } from "../data/errors.ts";
import type { Schema } from "../data/types.ts";
import type { Checkpoint, DeadLetter, Decision, Ledger } from "./ledger.ts";

/** What `to` takes: one table, topic or folder of a sink. */
export interface Target<Options = unknown> {
  readonly sink: Sink;
  /** Holds no secret. With the sink's kind it names the target in the ledger. */
  readonly name: string;
  readonly options: Options;
  /** Present if it applies a stream of changes. `key` holds the fields that it finds rows by, if they are known. */
  readonly changes?: {
    readonly key?: readonly string[];
    /** It skips a row whose version is lower than the one it holds. */
    readonly versioned?: boolean;
  };
  /**
   * Each run replaces its contents with the whole input, which must end. The last checkpoint forgets positions and
   * state. A pipeline's targets either all reload, in its lead, or none does.
   */
  readonly reloads?: boolean;
  /**
   * Stands for the receiver of a sink that cannot be asked what it holds, so that a run with another one stops. It is
   * stored and shown, and holds no host and no secret.
   */
  readonly receiver?: string;
  /** Its rows are the engine's own, and count in no total. */
  readonly internal?: boolean;
}

/** One `to` step. Two may name the same target. */
export interface SinkInput<Options = unknown> {
  readonly name: string;
  readonly options: Options;
  readonly schema: Schema;
  /** The target's `changes.key`. For rows from the outbox, this and `schema` are as they were when those were decided. */
  readonly key?: readonly string[];
}

/** Someone whose lock a commit waits for. */
export interface Blocker {
  readonly pid: number;
  /** Such as `process 4711 of PostgreSQL at db:5432 (role ann, psql)`. */
  readonly description: string;
}

export interface SinkContext {
  readonly pipeline: string;
  readonly shard: number;
  /**
   * Present if the pipeline has several shards. All that one process runs are given the same object, and together keep
   * at most `connections` checkpoints open in a database.
   */
  readonly shards?: { readonly connections: number };
  /** Calls refer to these by index. */
  readonly inputs: readonly SinkInput[];
  /** Aborted when the engine gives this session up. Every pending call must then reject soon. */
  readonly signal: AbortSignal;
  /** Aborted when the run is asked to stop. A sink that retries by itself should then throw its passing error. */
  readonly stopping?: AbortSignal;
  /** Tells the user of something that is no error, such as a lock that is being waited for. */
  notice(code: string, message: string): void;
}

/** A batch, ready to be written. */
export interface Encoded<Chunk = unknown> {
  /** Plain data. It leaves out the refused rows. */
  readonly chunk: Chunk;
  /** The chunk's buffers, which are transferred to the main thread. */
  readonly buffers: readonly ArrayBuffer[];
  /** The bytes that the chunk costs beside its buffers, if they are worth counting towards the checkpoint's size. */
  readonly overhead?: number;
  /** By rising row. */
  readonly refused: readonly Refusal[];
}

/** A refused row: `write` counts this transaction's calls of `write` from 0, and `row` that chunk's rows. */
export interface WriteRefusal extends Refusal {
  readonly write: number;
}

/** What a lead that holds rows over from one checkpoint to another needs to know at `prepare`. */
export interface Closing {
  /** The input is over for good, so nothing may be held over. */
  readonly final: boolean;
  /** No checkpoint of this run follows, though a later run may go on. */
  readonly last: boolean;
  /** The share of refused rows above which a run stops. */
  readonly maxRejected: number;
  /** What the dead letters of a write's rows would be, but for their reasons. `rows` rise. */
  letters(write: number, rows: readonly number[]): Promise<DeadLetter[]>;
}

/**
 * One checkpoint's rows. The engine awaits each call before the next. Two may be open, but `prepare` is called
 * only after the parent has committed. After any error the whole session is given up.
 */
export interface SinkTransaction<Chunk = unknown> {
  /**
   * Stages rows, which come in source order. Staging need not be durable, and must not be visible. It takes ownership
   * of a chunk that the sink's encoder made: it may change, keep or free it, and the caller never reads it again.
   */
  write(input: number, chunk: Chunk): Promise<void>;
  /**
   * Asked of the lead after each `write`. True promises that none of that write's rows will be refused or held over,
   * and that the sink bounds their memory itself. Their records are then let go, and bring no checkpoint forward. A sink
   * that cannot keep the promise throws a passing error, so that they are read again.
   */
  vouch?(input: number): boolean;
  /** Does all that could refuse a row, and makes nothing visible. The other rows are kept. Only the lead gets `closing`. */
  prepare(closing?: Closing): Promise<readonly WriteRefusal[]>;
  /** After `prepare`: the rows held over from earlier checkpoints that the lead has now refused. */
  overdue?(): readonly DeadLetter[];
  /**
   * Tells an idempotent sink, before `commit`, when the checkpoint was decided, in milliseconds since 1970. It is the
   * same on every replay, and later than the parent's by at least a microsecond for each row.
   */
  decided?(at: number): void;
  /**
   * Makes the rows and the checkpoint's id visible and durable, atomically. Any doubt is a passing error.
   *
   * The lead gets the decision, and throws a passing error if the ledger no longer shows its claim and parent.
   *
   * A follower gets none. If it holds the parent it applies, if it holds this id it skips, and otherwise it
   * throws a passing error. It may still refuse rows, which `holds` then reports too.
   */
  commit(decision?: Decision): Promise<readonly WriteRefusal[]>;
  /** Drops what was staged. Nothing correct depends on it. */
  abort(): Promise<void>;
}

export type Role = "lead" | "follower";

export interface Opened<Recipe = unknown> {
  /** For each input, what its encoder needs. Plain data. */
  readonly recipes?: readonly Recipe[];
  /** A checkpoint of more bytes would only hold more memory. It counts if all of a run's sinks say so. */
  readonly ample?: number;
}

/** The checkpoint that a follower committed last. */
export interface Held {
  readonly id: string | undefined;
  /** The rows that its `prepare` and `commit` refused. */
  readonly refused?: readonly WriteRefusal[];
  /** Only before `open`: a later commit may have succeeded, and not show yet. */
  readonly unsettled?: boolean;
}

/** Runs on the main thread. It throws passing errors and leaves retries to the engine. */
export interface SinkSession<Chunk = unknown, Recipe = unknown> {
  /** Present if the sink can lead. */
  readonly ledger?: Ledger;
  /** Present if the sink can follow. It is asked before `open` too, and changes nothing. */
  holds?(): Promise<Held>;
  /**
   * Set if it follows but cannot be asked what it holds. A start gives it the last checkpoint again, and its receiver
   * must ignore the rows that it has seen. The state folder notes how far it got, to tell if the lead goes back.
   */
  readonly idempotent?: boolean;
  /** Looks for what makes exactness impossible, such as a dropped target, and throws for what cannot work. Changes nothing. */
  inspect?(): Promise<readonly Conflict[]>;
  /** Accepts the targets as they are now, so that `inspect` finds nothing. A follower holds `id` from then on. */
  accept?(id: string | undefined): Promise<void>;
  /** Who holds up this pipeline's transactions, in whichever process those run. For `status` and metrics. */
  blockers?(): Promise<readonly Blocker[]>;
  /** The targets that hold rows, which a reload would double. */
  occupied?(): Promise<readonly string[]>;
  /** Called once, after the claim: makes the targets ready. */
  open(role: Role): Promise<Opened<Recipe>>;
  /** The lead has rows held over that call for a checkpoint, even one with no input. `final` is as in `Closing`. */
  due?(final: boolean): boolean;
  /** The inputs of which the lead holds over so many rows that their sources should rest. `due` must end that in time. */
  heldUp?(): readonly number[];
  /** Cheap, and holds nothing until it is used: a checkpoint may stay empty for days. */
  begin(checkpoint: Checkpoint): SinkTransaction<Chunk>;
  /** Frees connections. Nothing correct depends on it. */
  close(): Promise<void>;
}

/**
 * A system whose targets commit together. A description, made in every thread: making one opens nothing
 * and loads no client library.
 */
export interface Sink<Chunk = unknown, Recipe = unknown> {
  /** Such as `postgres`. */
  readonly kind: string;
  /** Sinks of one kind with equal keys are one sink. It may hold secrets, and is never stored or shown. */
  readonly key: string;
  /** It lives in the process, as a database file does, and so leads only if no server can. */
  readonly embedded?: boolean;
  /** Several shards can write to it at once, from different machines. It keeps what each holds apart by `shard`. */
  readonly shardable?: boolean;
  /**
   * The run's defaults, for a sink that does better with fewer, larger checkpoints. The largest of all sinks' counts,
   * and what the user sets comes first.
   */
  readonly prefers?: { readonly checkpointEvery?: number; readonly checkpointBytes?: number };
  /** Only its encoder refuses rows, so the records behind a chunk need not be kept until the checkpoint is decided. */
  readonly takesAllEncoded?: boolean;
  connect(context: SinkContext): Promise<SinkSession<Chunk, Recipe>>;
  /** Gives a pure function that runs in a worker. With no encoder, a chunk is the `Batch` itself. */
  encoder?(input: SinkInput, recipe: Recipe): Promise<(batch: Batch) => Encoded<Chunk>>;
}
