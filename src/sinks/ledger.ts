import type { Positions } from "../sources/source.ts";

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
}

/** What the lead commits together with its rows. */
export interface Decision {
  /** Replaces the stored entry, if that still has this claim and the id of this checkpoint's parent. */
  readonly entry: LedgerEntry & { readonly checkpoint: Checkpoint };
  readonly segments: readonly Segment[];
  /** The followers' rows, in parts. Replaces the stored outbox. */
  readonly outbox: readonly Uint8Array[];
  /** It ends a reload: all stored segments are deleted, and so are the dead letters of earlier reloads. */
  readonly reloaded?: boolean;
  /** Can be iterated once. */
  readonly deadLetters: Iterable<DeadLetter>;
}

/** A change to the ledger outside a checkpoint: a claim, a resolved conflict or a reset. */
export interface Amendment {
  readonly entry: LedgerEntry;
  /** Steps whose segments are deleted, or all of them together with the outbox. */
  readonly drop?: readonly string[] | "everything";
  /** Kept in the lead's history. */
  readonly record?: { readonly command: string; readonly detail: string };
}

/** The part of a sink that lets it lead. Reading creates nothing, and finds nothing in a new database. */
export interface Ledger {
  read(): Promise<LedgerEntry | undefined>;
  /**
   * Gives the entry to `decide` under a lock that no decision in flight can pass, and stores the result
   * durably and atomically. With undefined, or a throw, nothing changes. Transactions of other copies are
   * ended rather than waited for, but only if `decide` amends: so it is pure, and may be called more than once.
   */
  amend(decide: (entry: LedgerEntry | undefined) => Amendment | undefined): Promise<LedgerEntry | undefined>;
  /** All stored segments, each group's by rising epoch, in bounded memory. */
  segments(): AsyncIterable<Segment>;
  /** The parts of the last decision's outbox, in order. */
  outbox(): AsyncIterable<Uint8Array>;
  /** The stored dead letters' commonest reasons, and how many there are in all. */
  deadLetters(): Promise<{ readonly count: number; readonly reasons: readonly { reason: string; count: number }[] }>;
}
