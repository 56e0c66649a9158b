import { OnceflowError } from "../data/errors.ts";
import type { Correction, DeadLetter, Decision } from "./ledger.ts";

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

export { commonest } from "../data/tally.ts";
