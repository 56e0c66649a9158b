import { OnceflowError } from "../data/errors.ts";
import { reasonsOf } from "../data/tally.ts";
import {
  type Amendment,
  type DeadLetter,
  type Decision,
  type Ledger,
  type LedgerEntry,
  ledgerMoved,
  type Segment,
} from "../sinks/ledger.ts";

/** One pipeline's ledger, state, outbox and dead letters. Never changed, so keeping one is a backup. */
export interface Books {
  readonly entry: LedgerEntry | undefined;
  readonly segments: readonly Segment[];
  readonly outbox: readonly Uint8Array[];
  readonly deadLetters: readonly DeadLetter[];
  readonly history: readonly NonNullable<Amendment["record"]>[];
}

export const BLANK_BOOKS: Books = { entry: undefined, segments: [], outbox: [], deadLetters: [], history: [] };

function naming(books: Books, snapshot: string): Books {
  if (books.entry?.snapshot !== snapshot) throw ledgerMoved();
  return books;
}

export function decide(books: Books, { entry, segments, outbox, deadLetters }: Decision): Books {
  if (books.entry?.claim.run !== entry.claim.run || books.entry.checkpoint?.id !== entry.checkpoint.parent) {
    throw new OnceflowError("passing", "FENCED", "The ledger no longer shows this run's claim and checkpoint.");
  }
  const rewritten = new Set(segments.filter(({ full }) => full).map(({ step, group }) => `${group} ${step}`));
  const kept = books.segments.filter(({ step, group }) => !rewritten.has(`${group} ${step}`));
  return {
    ...books,
    entry,
    segments: [...kept, ...segments],
    outbox,
    deadLetters: [...books.deadLetters, ...Array.from(deadLetters, ({ key, context, ...letter }) => letter)],
  };
}

function amend(books: Books, { entry, drop = [], record }: Amendment): Books {
  const everything = drop === "everything";
  return {
    ...books,
    entry,
    segments: books.segments.filter(({ step }) => !everything && !drop.includes(step)),
    outbox: everything ? [] : books.outbox,
    history: record ? [...books.history, record] : books.history,
  };
}

export function memoryLedger(read: () => Books, write: (books: Books) => void): Ledger {
  return {
    read: async () => read().entry,
    async amend(decide) {
      const amendment = decide(read().entry);
      if (amendment) write(amend(read(), amendment));
      return read().entry;
    },
    async *segments(snapshot) {
      yield* naming(read(), snapshot).segments;
    },
    async *outbox(snapshot) {
      yield* naming(read(), snapshot).outbox;
    },
    async deadLetters() {
      const { deadLetters } = read();
      return { count: deadLetters.length, reasons: reasonsOf(deadLetters) };
    },
  };
}
