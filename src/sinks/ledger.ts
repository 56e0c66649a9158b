import { OnceflowError } from "../data/errors.ts";
import type { Positions } from "../sources/source.ts";
import type { LetterStore, QueuedLetter, StoredLetter } from "./letters.ts";

/** Compare ids, never epochs: an epoch is used again after a recovery. */
export interface Checkpoint {
  readonly id: string;
  readonly parent: string | undefined;
  readonly epoch: number;
}

export interface Claim {
  readonly generation: number;
  readonly run: string;
}

/** What the stored positions and state belong to: a description for each source, stateful step and target. */
export type Fingerprint = Readonly<Record<string, string>>;

export interface Totals {
  readonly records: number;
  readonly rows: number;
  readonly deadLetters: number;
}

/** By source id, then by partition. */
export type Offsets = Readonly<Record<string, Readonly<Record<string, number>>>>;

/** What keeps the records that are read again after a rewind from the rows that stayed. */
export interface Rewound {
  /** Rows of this time and later were deleted, in microseconds. Null if all were. */
  readonly from: number | null;
  /** The `to` steps whose rows were deleted. */
  readonly rebuilt: readonly string[];
  /** The steps that drop what lies before `from`, each with its field of time. */
  readonly gates: Readonly<Record<string, string>>;
  /** For each rebuilt step and each source, the field of the source that holds its rows' time, if one does. */
  readonly fields: Readonly<Record<string, Readonly<Record<string, string>>>>;
  /** How far the sources had been read. */
  readonly ends: Offsets;
}

/** What a rewind must know of a pipeline's life. Times are event times in microseconds, or null for none. */
export interface Past {
  /** For each target's name, whether it held rows when the pipeline first wrote to it. */
  readonly occupied: Readonly<Record<string, boolean>>;
  /** The sources whose first positions have been marked. */
  readonly begun: readonly string[];
  /** The `eventTime` steps that have seen every record of their sources. Marks speak of these. */
  readonly witnesses: readonly string[];
  /** The newest time that they have seen, and what that was at the last mark. */
  readonly newest: number | null;
  readonly marked: number | null;
  /** The newest time that came from a dead letter, which the marks may know nothing of. */
  readonly replayed: number | null;
  /** By `eventTime` step. */
  readonly watermarks: Readonly<Record<string, number | null>>;
  /** Set from a rewind until the sources are back where they were. */
  readonly rewound?: Rewound;
}

/** No record of the source before these positions has a later time than `newest`. With null, it began here. */
export interface Mark {
  readonly source: string;
  readonly newest: number | null;
  readonly positions: Positions;
}

/** What a rewind makes of a letter, or of a correction that has been replayed. */
export interface SetAside extends Pick<DeadLetter, "owed"> {
  readonly id: string;
  /** What it owes once the same step has refused its record again. */
  readonly again: DeadLetter["owed"];
}

/** A letter or a replayed correction, as far as a rewind must know it. */
export interface Owing extends Pick<StoredLetter, "id" | "step" | "context">, Pick<DeadLetter, "owed"> {
  /** Its payload is a correction that has gone in, and so stands for its record. */
  readonly applied: boolean;
}

/** The rows that a rewind deletes. */
export interface Erasure {
  /** In ISO 8601. Undefined for all rows. */
  readonly from: string | undefined;
  /** `field` holds a row's time, or the start of its window, which then ends at `endField`. */
  readonly cuts: readonly { readonly target: string; readonly field?: string; readonly endField?: string }[];
  /** The dead letters whose records are read again. */
  readonly letters: readonly SetAside[];
  /** The same for replayed corrections, which become letters again. */
  readonly corrections: readonly SetAside[];
}

export interface Rewinder {
  /** A source's last mark whose `newest` lies before a time or, with null or if there is none, its first. */
  mark(source: string, before: number | null): Promise<Mark | undefined>;
  /** Counts each cut's rows. Throws if deleting them would not be exact. */
  preview(erasure: Erasure): Promise<number[]>;
  /** A page of those that could be replayed, by rising id. */
  owing(what: "letters" | "corrections", after: string): Promise<Owing[]>;
}

/** One pipeline's and shard's row in the lead. It is the truth about what has taken effect. */
export interface LedgerEntry {
  readonly claim: Claim;
  /** Undefined before the first decision. */
  readonly checkpoint: Checkpoint | undefined;
  /** Names the stored state. It changes with every decision, and when a command drops state. */
  readonly snapshot: string;
  /** By source id. */
  readonly positions: Readonly<Record<string, Positions>>;
  readonly fingerprint: Fingerprint;
  readonly totals: Totals;
  /** When the checkpoint was decided, in milliseconds since 1970. */
  readonly decidedAt: number | undefined;
  /** Kept if the lead can rewind, and a source is a log. */
  readonly past?: Past;
  /** Kept if there are several shards, which learn each other's event time from it. By step. */
  readonly clocks?: Readonly<Record<string, StoredClock>>;
}

/** In microseconds, or null for none. */
export interface StoredClock {
  readonly watermark: number | null;
  /** Where the watermark would be if no partition were behind. */
  readonly reach: number | null;
}

/** What changed in one key group of one step in one epoch. The bytes carry their own version and checksum. */
export interface Segment {
  readonly step: string;
  readonly group: number;
  readonly epoch: number;
  /** It holds the whole group, so storing it deletes the group's earlier segments. */
  readonly full: boolean;
  readonly bytes: Uint8Array;
}

export interface DeadLetter {
  readonly step: string;
  readonly origin: string;
  readonly reason: string;
  readonly payload: Uint8Array;
  /** The message key, if the format reads it. */
  readonly key?: Uint8Array;
  /** What else the engine needs to send it in again, as ASCII. */
  readonly context?: string;
  /** The id of the stored letter that was being replayed. The first such letter takes that one's place. */
  readonly replayOf?: string;
  /** The record, if the payload is one of its rows. */
  readonly original?: Uint8Array;
  /** After a rewind: the targets that still lack it, as ASCII. Default: all that its step leads to. */
  readonly owed?: string;
  /** Its record was read again. If the rewind set aside a letter of this origin and step, that one is back in its place. */
  readonly reread?: boolean;
}

/** What the lead commits together with its rows. */
export interface Decision {
  /** Replaces the stored entry, if that still has this claim and the id of this checkpoint's parent. */
  readonly entry: LedgerEntry & { readonly checkpoint: Checkpoint };
  readonly segments: readonly Segment[];
  /** The followers' rows, in parts. Replaces the stored outbox. */
  readonly outbox: readonly Uint8Array[];
  readonly marks?: readonly Mark[];
  /** It ends a reload: all stored segments are deleted, and so are the dead letters of earlier reloads. */
  readonly reloaded?: boolean;
  /** Can be iterated once. */
  readonly deadLetters: Iterable<DeadLetter>;
  /** These leave the store, unless refused again. If one is no longer queued under its ticket, the commit is a passing error. */
  readonly replayed?: readonly Pick<QueuedLetter, "id" | "ticket">[];
}

/** A change to the ledger outside a checkpoint: a claim, a resolved conflict or a reset. */
export interface Amendment {
  readonly entry: LedgerEntry;
  /** Steps whose segments are deleted, or all of them together with the outbox and the dead letters' contexts. */
  readonly drop?: readonly string[] | "everything";
  /** Sources whose marks are deleted. */
  readonly unmark?: readonly string[];
  readonly erase?: Erasure;
  /** Kept in the lead's history. */
  readonly record?: { readonly command: string; readonly detail: string };
}

export interface ShardStanding {
  readonly entry: LedgerEntry;
  /** Its outbox holds rows, or dead letters are queued for it. */
  readonly owes: boolean;
}

/** A change of the number of shards. Both lists are by shard. */
export interface Arrangement {
  /** The entries that it replaces. */
  readonly from: readonly LedgerEntry[];
  readonly to: readonly LedgerEntry[];
  /**
   * Given a key group's segments, each shard's by rising epoch, it gives the whole group for each new shard that has a
   * part of it. Without it all that the old shards have stored is dropped, as by a reset.
   */
  move?(step: string, group: number, stored: readonly { shard: number; bytes: Uint8Array }[]): Map<number, Uint8Array>;
  readonly record?: Amendment["record"];
}

/** The entries of all of a pipeline's shards together. */
export interface ShardLedger {
  /** By shard, as of one instant. */
  read(): Promise<ShardStanding[]>;
  /** All or nothing, and durable. Gives false, and changes nothing, unless the entries still name the snapshots of `from`. */
  arrange(arrangement: Arrangement): Promise<boolean>;
}

/** The part of a sink that lets it lead. Reading creates nothing, and finds nothing in a new database. */
export interface Ledger {
  /** Present if the dead letters can be read and replayed. */
  readonly letters?: LetterStore;
  /** Present if it keeps `past` and marks, and can erase. */
  readonly rewinder?: Rewinder;
  /** Present if several machines can share it. */
  readonly shards?: ShardLedger;
  read(): Promise<LedgerEntry | undefined>;
  /**
   * Gives the entry to `decide` under a lock that no decision in flight can pass, and stores the result
   * durably and atomically. With undefined, or a throw, nothing changes. Transactions of other copies are
   * ended rather than waited for, but only if `decide` amends: so it is pure, and may be called more than once.
   */
  amend(decide: (entry: LedgerEntry | undefined) => Amendment | undefined): Promise<LedgerEntry | undefined>;
  /**
   * All stored segments, each group's by rising epoch, in bounded memory. They are read as of one instant, at which
   * the entry must name `snapshot`, or else it throws `ledgerMoved()`. A look at the entry before or after would not
   * do: another copy may decide in between, and a failover undo that.
   */
  segments(snapshot: string): AsyncIterable<Segment>;
  /** The parts of the last decision's outbox, in order, on the same condition. */
  outbox(snapshot: string): AsyncIterable<Uint8Array>;
  /** How many rows are held over for a later checkpoint: changes that wait, or the rows of a reload. */
  heldOver?(): Promise<number>;
  /** The stored dead letters' commonest reasons, and how many there are in all. */
  deadLetters(): Promise<{ readonly count: number; readonly reasons: readonly { reason: string; count: number }[] }>;
}

export function followerMoved(): OnceflowError {
  return new OnceflowError("passing", "FOLLOWER_MOVED", "The follower holds neither this checkpoint nor its parent.");
}

export function ledgerMoved(): OnceflowError {
  return new OnceflowError("passing", "LEDGER_MOVED", "The ledger is no longer as this run last saw it.");
}
