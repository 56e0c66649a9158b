import type { Conflict } from "../data/errors.ts";
import type { Format, Records } from "../data/formats/format.ts";
import type { Json, Schema } from "../data/types.ts";

/** How far each partition has been read, by partition name. Stored in the ledger, so it holds no secret. */
export type Positions<Position = Json> = Readonly<Record<string, Position>>;

/** Undecoded input from one partition, of about 1 MiB at most unless a single record is larger. */
export interface Piece<Detail = unknown> {
  /** The reader gives these up: their whole buffer is transferred to a worker. */
  readonly bytes: Uint8Array;
  /** What `unpack` needs besides. Plain data. */
  readonly detail: Detail;
}

/**
 * - `behind`: there may be unread records, so the partition holds event time back.
 * - `caught-up`: confirmed to have none just now.
 * - `finished`: it will have no more in this run, and its windows may close.
 */
export type Backlog = "behind" | "caught-up" | "finished";

/** Input that could not be read a second time, to be kept with the ledger. It commits with its event's position. */
export interface Deposit {
  /** All that the source has deposited before is dropped. */
  readonly anew: boolean;
  /** Of about 1 MiB at most. */
  readonly part?: Uint8Array;
}

export type SourceEvent<Position = Json, Detail = unknown> =
  /** `position` is where to resume once this piece is committed. */
  | { readonly kind: "piece"; readonly partition: string; readonly position: Position; readonly piece: Piece<Detail> }
  /** The position changed with no records, or, if undefined, the partition is forgotten. */
  | {
      readonly kind: "moved";
      readonly partition: string;
      readonly position: Position | undefined;
      readonly deposit?: Deposit;
    }
  /** Sent on change. Every partition known is announced before any piece that could overtake it. */
  | {
      readonly kind: "backlog";
      readonly partitions: Readonly<Record<string, Backlog>>;
      /** For shards: the watermarks that the other shards let steps go on to, by step. */
      readonly heard?: Readonly<Record<string, number>>;
      /** The next checkpoint is not to wait for its time. */
      readonly hurry?: boolean;
    };

/** The part of a log that one shard reads: the partitions whose number leaves `index` when divided by `count`. */
export interface Share {
  readonly index: number;
  readonly count: number;
  /** By partition: where a finite run stops, in place of the end seen at start. One that is left out is not read. */
  readonly ends?: readonly number[];
}

export interface SourceContext {
  readonly pipeline: string;
  readonly share?: Share;
  /** `end`: stop at the end seen at start. `follow`: go on until stopped. Undefined: the source's own default. */
  readonly until: "end" | "follow" | undefined;
  /**
   * For files that should outlive a kill. It may not exist yet. Present with `deposited`, and if a debugger can pause
   * the run.
   */
  readonly folder?: string;
  /**
   * For `read`: the parts of the source's deposit that are committed, in order. Left out if no row shows in a target
   * before the input has ended, as in a preview or when a table is replaced. Nothing is then to be deposited.
   */
  deposited?(): AsyncIterable<Uint8Array>;
  /** Lives as long as the run, over recoveries: the place for the end seen at start. */
  readonly memo: Map<string, unknown>;
  /** Aborted when the engine gives this session up. Every pending call must then reject soon. */
  readonly signal: AbortSignal;
  /** Tells the user of something that is no error, such as a file that is being waited for. */
  notice(code: string, message: string): void;
}

export interface Inspection<Position = Json> {
  readonly conflicts: readonly Conflict[];
  /**
   * Where reading would go on, with any conflicts accepted. With nothing stored this is the start
   * point, which the engine stores before it reads, so that "latest" is resolved once.
   */
  readonly positions: Positions<Position>;
  /** What is left to read from there, by partition, for `onceflow status`. */
  readonly lag: { readonly unit: "records" | "bytes"; readonly partitions: Readonly<Record<string, number>> };
}

/** A source whose partitions are logs, in which `Records.positions` are rising offsets, and keys stay in one partition. */
export interface Log<Position = Json> {
  /** The next offset to read. */
  offsetOf(position: Position): number;
  /** The position of another offset in the same partition. */
  at(position: Position, offset: number): Position;
  /** Why records may have gone from the middle of the log, as a sentence, or undefined if none can have. */
  holes?(signal: AbortSignal): Promise<string | undefined>;
}

export interface SourceProgress {
  readonly unit: "records" | "bytes";
  /** Read in this session. */
  readonly done: number;
  /** Known to be unread. */
  readonly left: number;
}

/** Runs on the main thread. It throws passing errors and leaves long retries to the engine. */
export interface SourceSession<Position = Json, Detail = unknown> {
  /** Whether `read` comes to an end. */
  readonly finite: boolean;
  /** Compares stored positions with the input as it is now. Changes nothing. */
  inspect(stored: Positions<Position> | undefined): Promise<Inspection<Position>>;
  /**
   * Called once. The engine pulls when it has room, so read-ahead must be bounded in bytes. A conflict
   * that turns up while reading is thrown as a passing error, and the next `inspect` must report it.
   */
  read(from: Positions<Position>): AsyncIterable<SourceEvent<Position, Detail>>;
  /** While it rests, the engine reads other sources and not this one, so it must not hold room that they share. */
  rest?(resting: boolean): void;
  /** These positions are committed. For lag tools only: it may be skipped, and a failure stops nothing. */
  acknowledge?(positions: Positions<Position>): Promise<void>;
  /** The earliest that retention may delete a record beyond these positions, in milliseconds since 1970, if it can tell. */
  deadline?(positions: Positions<Position>): Promise<number | undefined>;
  /** Looks at where the input ends now, so that `progress` is right also while the engine takes nothing. */
  measure?(): Promise<void>;
  progress(): SourceProgress;
  /** Frees connections. Nothing correct depends on it. */
  close(): Promise<void>;
}

/** A description, made in every thread: making one opens nothing and loads no client library. */
export interface Source<Row = unknown, Position = Json, Detail = unknown> {
  /** Names the input in the ledger, such as `kafka:orders`. Holds no host and no secret. */
  readonly id: string;
  readonly format: Format;
  /** Fields that the source adds after the format's, such as an offset or a file name. */
  readonly metadata: Schema;
  /** What the flood rule counts over: each partition alone (files), or the whole source (a topic). */
  readonly floodScope: "partition" | "source";
  /** Whether the end of the input closes all windows, as for files. Otherwise they stay open for the next run. */
  readonly drains?: boolean;
  /**
   * It may be added, with the targets that it alone feeds, to a pipeline that has run before. `inspect` then gets
   * empty positions, and starts at the beginning.
   */
  readonly joins?: boolean;
  /** Its records are the engine's own, and count in no total. */
  readonly internal?: boolean;
  /** Present if it can be read again from any offset that it still holds. */
  readonly log?: Log<Position>;
  connect(context: SourceContext): Promise<SourceSession<Position, Detail>>;
  /**
   * Gives a pure function that splits a piece into records, a few MiB at a time, and leaves it intact.
   * It runs in a worker, and again on the main thread to find the bytes of a dead letter.
   */
  unpacker(): Promise<(piece: Piece<Detail>) => Iterable<Records>>;
  /** A record's origin in words, such as `orders[2]@1041` or `orders.jsonl:17`. */
  origin(partition: string, position: number): string;
  /** Carries the row's type. Never set. */
  readonly row?: Row;
}
