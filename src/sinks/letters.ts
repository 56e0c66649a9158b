import { OnceflowError } from "../data/errors.ts";
import type { DeadLetter, Decision } from "./ledger.ts";

export interface StoredLetter extends Omit<DeadLetter, "replayOf" | "reread" | "owed"> {
  /** A whole number. A pipeline's ids rise in the order of their commits, and none is used again. */
  readonly id: string;
  /** When it was first refused, in ISO 8601. */
  readonly at: string;
  /** The record as it was read, if the payload is a correction or one of its rows. */
  readonly original?: Uint8Array;
  /** It waits to be replayed. */
  readonly queued: boolean;
  /** Why the last replay did not send it. */
  readonly held?: string;
}

/** A letter that waits to be replayed, with any correction applied. Each request to replay has its own ticket. */
export interface QueuedLetter extends Omit<StoredLetter, "at" | "queued" | "held">, Pick<DeadLetter, "owed"> {
  readonly ticket: string;
  /** A rewind has set it aside, and its record has not been refused again. */
  readonly aside: boolean;
}

/** The letters that meet all the conditions given. */
export interface LetterFilter {
  readonly ids?: readonly string[];
  /** Only those with a higher id. */
  readonly after?: string;
  readonly step?: string;
  /** Text that the reason contains. */
  readonly reason?: string;
  /** From this time on, in ISO 8601 with an offset. */
  readonly since?: string;
  /** Before this time. */
  readonly before?: string;
}

/** A letter to replay. What it leaves out stays as stored. */
export interface Correction {
  readonly id: string;
  /** If given, it must be the stored letter's: ids from another database mean other letters. */
  readonly origin?: string;
  readonly payload?: Uint8Array;
  readonly key?: Uint8Array;
}

export interface ReplayRequest {
  readonly ticket: string;
  readonly letters: LetterFilter | AsyncIterable<Correction>;
  /** The step that now stands for the one that refused them. */
  readonly at?: string;
}

/** What is left of the letters of one ticket. */
export interface ReplayStanding {
  readonly queued: number;
  readonly refused: number;
  readonly held: number;
  /** The commonest reasons for which they were refused again or held. */
  readonly reasons: readonly { readonly reason: string; readonly count: number }[];
}

/** One pipeline's stored dead letters. A page holds a few megabytes, or one letter. */
export interface LetterStore {
  /** Whether any was queued when the ledger was last read or decided, so that a run need not ask. */
  readonly waiting: boolean;
  count(filter: LetterFilter): Promise<number>;
  /** The first that match, by rising id. With `cut`, a payload has at most that many bytes. */
  page(filter: LetterFilter, limit: number, cut?: number): Promise<StoredLetter[]>;
  /** Deletes, and records that in the lead's history. Gives how many. */
  discard(filter: LetterFilter): Promise<number>;
  /** Queues all or, with a throw, none, and records that. `missing` counts the corrections that have no letter. */
  queue(request: ReplayRequest): Promise<{ readonly queued: number; readonly missing: number }>;
  /** A page of those that are queued. */
  queued(): Promise<QueuedLetter[]>;
  /** Takes letters off the queue unsent, each with the reason. */
  hold(letters: ReadonlyMap<QueuedLetter, string>): Promise<void>;
  /** Those of these origins that have a letter from one of these steps. */
  among(origins: readonly string[], steps: readonly string[]): Promise<string[]>;
  standing(ticket: string): Promise<ReplayStanding>;
}

/** A page of letters holds about this much, or one letter. */
export const PAGE_BYTES = 8 * 1024 * 1024;
export const QUEUE_PAGE = 5000;

const MAX_TEXT = 2000;

/** A letter's step, origin or reason, at the length that is stored. */
export const shortened = (text: string) => (text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT)}...` : text);

/** With a ticket, it counts as what that replay has left. */
export type Ticketed = DeadLetter & { readonly ticket?: string };

export interface SortedLetters {
  /** Those that get an id of their own. The other two are complete once this has been iterated. */
  readonly fresh: Iterable<Ticketed>;
  /** By the id of the replayed letter whose place each takes. */
  readonly again: ReadonlyMap<string, DeadLetter>;
  /** Those whose records were read again after a rewind. */
  readonly reread: readonly DeadLetter[];
}

/** What every lead makes of a decision's dead letters. */
export function sortLetters({ deadLetters, replayed = [] }: Decision): SortedLetters {
  const again = new Map<string, DeadLetter>();
  const reread: DeadLetter[] = [];
  function* fresh(): Iterable<Ticketed> {
    const rows: DeadLetter[] = [];
    for (const letter of deadLetters) {
      if (letter.reread) reread.push(letter);
      else if (letter.replayOf === undefined || again.has(letter.replayOf)) yield letter;
      else if (letter.original) rows.push(letter);
      else again.set(letter.replayOf, letter);
    }
    // Another row gets another id, or a file of corrections that is replayed twice would overwrite it.
    const tickets = new Map(replayed.filter(({ id }) => !again.has(id)).map(({ id, ticket }) => [id, ticket]));
    for (const letter of rows) {
      yield { ...letter, ticket: tickets.get(letter.replayOf as string) };
      tickets.delete(letter.replayOf as string);
    }
  }
  return { fresh: fresh(), again, reread };
}

export function lettersChanged(): OnceflowError {
  const message = "A dead letter was discarded or queued anew while it was being replayed, so that replay is dropped.";
  return new OnceflowError("passing", "LETTERS_CHANGED", message);
}

/** Throws if a correction is not for the stored letter of its id, or if its request has queued that one already. */
export function checkCorrection({ id, origin }: Correction, storedOrigin: string, again: boolean): void {
  const bad = (what: string) => new OnceflowError("usage", "BAD_CORRECTION", `${what} Nothing was replayed.`);
  if (again) throw bad(`Dead letter ${id} is given twice.`);
  if (origin !== undefined && origin !== storedOrigin)
    throw bad(`Dead letter ${id} is from ${storedOrigin}, not ${origin}. Is this another database's export?`);
}

export async function* pagesOf(corrections: AsyncIterable<Correction>): AsyncIterable<Correction[]> {
  let page: Correction[] = [];
  let bytes = 0;
  for await (const correction of corrections) {
    page.push(correction);
    bytes += (correction.payload?.length ?? 0) + (correction.key?.length ?? 0);
    if (page.length < QUEUE_PAGE && bytes < PAGE_BYTES) continue;
    yield page;
    [page, bytes] = [[], 0];
  }
  if (page.length > 0) yield page;
}
