import type { Batch } from "../data/batch.ts";
import { rowsOf } from "../data/values.ts";
import { type Checkpoint, type DeadLetter, followerMoved } from "../sinks/ledger.ts";
import type { Held, Sink, SinkContext, SinkSession, SinkTransaction, Target, WriteRefusal } from "../sinks/sink.ts";
import { BLANK_BOOKS, type Books, decide, memoryLedger } from "./memory-ledger.ts";

type Row = Record<string, unknown>;

export interface MemorySinkOptions {
  /** Tells sinks apart. Default: the role. */
  readonly name?: string;
  /** Default: `lead`. */
  readonly role?: "lead" | "follower";
  /** Gives a reason to refuse a row at prepare. */
  refuse?(row: Row, table: string): string | undefined;
  /** Gives a reason for a follower to refuse a row as late as its commit. */
  refuseLate?(row: Row, table: string): string | undefined;
}

interface Written {
  readonly table: string;
  readonly rows: readonly Row[];
}

/** All that a memory sink has committed. Never changed, so putting an older one back is a restore from backup. */
export interface MemoryContents {
  readonly written: readonly Written[];
  readonly held: Held;
  readonly books: Books;
}

/** A sink for tests, which leads or follows one pipeline and keeps its rows as objects. */
export class MemorySink implements Sink<Batch> {
  readonly kind = "memory";
  readonly key: string;
  contents: MemoryContents = { written: [], held: { id: undefined }, books: BLANK_BOOKS };
  readonly #options: MemorySinkOptions;

  constructor(options: MemorySinkOptions = {}) {
    this.#options = options;
    this.key = options.name ?? options.role ?? "lead";
  }

  table(name: string): Target<undefined> {
    return { sink: this as Sink, name, options: undefined };
  }

  /** A table's committed rows, in the order in which they were written. */
  rows(table: string): Row[] {
    return this.contents.written.flatMap((written) => (written.table === table ? written.rows : []));
  }

  get deadLetters(): readonly DeadLetter[] {
    return this.contents.books.deadLetters;
  }

  async connect({ inputs }: SinkContext): Promise<SinkSession<Batch>> {
    const follows = this.#options.role === "follower";
    const ledger = memoryLedger(
      () => this.contents.books,
      (books) => this.#change({ books }),
    );
    return {
      ...(follows ? { holds: async () => this.contents.held } : { ledger }),
      accept: async (id) => {
        if (id !== this.contents.held.id) this.#change({ held: { id } });
      },
      occupied: async () => [...new Set(inputs.map(({ name }) => name))].filter((name) => this.rows(name).length > 0),
      open: async () => ({}),
      begin: (checkpoint) => this.#begin(checkpoint, inputs),
      close: async () => undefined,
    };
  }

  #change(change: Partial<MemoryContents>): void {
    this.contents = { ...this.contents, ...change };
  }

  #begin({ id, parent }: Checkpoint, inputs: SinkContext["inputs"]): SinkTransaction<Batch> {
    const staged: { table: string; rows: (Row | undefined)[] }[] = [];
    const refusals: WriteRefusal[] = [];
    const sift = (refuse: MemorySinkOptions["refuse"]) => {
      const first = refusals.length;
      for (const [write, { table, rows }] of staged.entries()) {
        for (const [row, values] of rows.entries()) {
          const reason = values && refuse?.(values, table);
          if (reason === undefined) continue;
          refusals.push({ write, row, reason });
          rows[row] = undefined;
        }
      }
      return refusals.slice(first);
    };
    const written = () => [
      ...this.contents.written,
      ...staged.map(({ table, rows }) => ({ table, rows: rows.filter((row) => row !== undefined) })),
    ];
    return {
      async write(input, batch) {
        staged.push({ table: inputs[input].name, rows: rowsOf(inputs[input].schema, batch) as Row[] });
      },
      prepare: async () => sift(this.#options.refuse),
      commit: async (decision) => {
        const { held, books } = this.contents;
        if (decision) {
          this.#change({ books: decide(books, decision), written: written() });
          return [];
        }
        if (held.id !== id && held.id !== parent) throw followerMoved();
        const late = sift(this.#options.refuseLate);
        if (held.id !== id) this.#change({ held: { id, refused: refusals }, written: written() });
        return late;
      },
      abort: async () => undefined,
    };
  }
}
