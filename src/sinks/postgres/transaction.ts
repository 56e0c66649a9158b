import { type Connection, deferred } from "../../clients/postgres/connection.ts";
import type { Database } from "../../clients/postgres/database.ts";
import { release } from "../../data/buffers.ts";
import { invariant } from "../../data/errors.ts";
import type { DeadLetter, Decision } from "../ledger.ts";
import type { Closing, SinkTransaction, WriteRefusal } from "../sink.ts";
import { type Chunk, numberRows } from "./encoder/recipe.ts";
import type { Shadow } from "./layout.ts";
import type { PostgresLedger } from "./ledger.ts";
import { reload } from "./replace.ts";
import { placesOf, type Write } from "./round.ts";
import { HUGE_BYTES, type Numbered, type OrdinalRefusal, Staging, stagingSetup } from "./staging.ts";
import { CHUNK_ROWS, type Staged } from "./statements.ts";
import { swapAll, swapEach } from "./swap.ts";
import type { Targets } from "./targets.ts";
import type { Hunch } from "./upsert/hunch.ts";
import { upsert } from "./upsert/upsert.ts";

export interface TransactionOptions {
  readonly database: Database;
  readonly ledger: PostgresLedger;
  readonly targets: Targets;
  readonly pooled: boolean;
  /** Whether the database is likely to refuse no row. */
  readonly clean: Hunch;
  /** Takes no connection until this one has ended. */
  readonly after: Transaction | undefined;
}

interface Input extends Staged {
  rows: number;
  deletes: number;
  truncates: number;
  readonly absent: number[];
  /** Not yet sent. */
  held: Numbered[];
  heldBytes: number;
  /** Sent to the bare shadow. */
  kept: Numbered[];
}

/** Rows are held back up to this, so that a trickle keeps no transaction open and tables take turns in long runs. */
const HELD_BYTES = 1024 * 1024;
/** And up to this while there is no connection to be had. */
const HELD_WAITING_BYTES = 8 * 1024 * 1024;

const releaseChunk = ({ chunk }: Numbered) => release([chunk.bytes.buffer, chunk.offsets.buffer] as ArrayBuffer[]);

/**
 * One checkpoint, as one transaction of the server's. Where it can, it fills bare shadows and keeps the chunks, and
 * stages them again with ordinals only if a row is refused.
 */
export class Transaction implements SinkTransaction<Chunk> {
  readonly id: string;
  readonly #options: Omit<TransactionOptions, "after">;
  readonly #ending = deferred<void>();
  readonly #inputs: readonly Input[];
  readonly #writes: Write[] = [];
  #overdue: readonly DeadLetter[] = [];
  #next = 0;
  /** The size of the chunks written to bare shadows. Undefined if rows are staged with ordinals. */
  #bareBytes: number | undefined;
  /** What `#next` was at the swap. */
  #swapped = 0;
  #after: Transaction | undefined;
  #started: { readonly connection: Connection; readonly staging: Staging } | undefined;

  constructor(id: string, { after, ...options }: TransactionOptions) {
    this.id = id;
    this.#options = options;
    this.#inputs = options.targets.layouts.map((layout) => ({
      layout,
      rows: 0,
      deletes: 0,
      truncates: 0,
      absent: [],
      held: [],
      heldBytes: 0,
      kept: [],
    }));
    const { layouts, shelves } = options.targets;
    if (layouts.every(({ bare }) => bare) && !shelves.waiting && options.clean.allNew()) this.#bareBytes = 0;
    this.#after = after;
    if (after) {
      after.#ending.promise.then(() => {
        this.#after = undefined;
      });
    }
  }

  async write(index: number, chunk: Chunk): Promise<void> {
    const input = this.#inputs[index];
    const rows = chunk.offsets.length - 1;
    const first = this.#next;
    this.#writes.push({ first, rows });
    if (rows === 0) return;
    // Each write starts a chunk of the swap's loop, so that no chunk holds the rows of two inputs.
    this.#next += Math.ceil(rows / CHUNK_ROWS) * CHUNK_ROWS;
    invariant(this.#next < 2 ** 31, "a checkpoint has more than two billion rows");
    if (this.#bareBytes !== undefined) {
      this.#bareBytes += chunk.bytes.length;
      if (this.#bareBytes > 2 * HUGE_BYTES || chunk.bytes.length >= HUGE_BYTES) await this.#restage();
    }
    input.rows += rows - chunk.deletes - chunk.truncates;
    input.deletes += chunk.deletes;
    input.truncates += chunk.truncates;
    chunk.absent.forEach((count, flag) => {
      input.absent[flag] = (input.absent[flag] ?? 0) + count;
    });
    input.held.push({ chunk, first });
    input.heldBytes += chunk.bytes.length;
    const due = input.heldBytes >= (this.#after ? HELD_WAITING_BYTES : HELD_BYTES);
    if (due || this.#started?.staging.isOpenFor(this.#shadowOf(input))) await this.#send(input);
  }

  async prepare(closing?: Closing): Promise<readonly WriteRefusal[]> {
    const { targets } = this.#options;
    const used = this.#inputs.filter((input) => input.rows + input.deletes + input.truncates > 0);
    const reloads = targets.layouts.some(({ options }) => options.mode === "replace");
    const final = !!closing?.final;
    if (used.length === 0 && !(reloads ? final : targets.shelves.due(final))) return [];
    const { connection, staging } = await this.#start();
    for (const input of used) await this.#send(input);
    await staging.finish();
    await targets.alter(connection);
    const staged = used.map((input) => ({ ...input, layout: targets.layouts[this.#inputs.indexOf(input)] }));
    // A table that has just been altered may take another bare shadow, or none.
    const moved = this.#inputs.some(({ layout }, i) => layout !== targets.layouts[i]);
    if (moved && this.#bareBytes !== undefined) await this.#restage();
    const round = { connection, targets, staged, closing, writes: this.#writes };
    const changes = targets.shelves.waiting || staged.some(({ layout }) => layout.keying);
    const outcome = reloads
      ? await reload(round)
      : changes
        ? await upsert(round)
        : { refused: await this.#append(connection, staged), overdue: [] };
    this.#swapped = this.#next;
    this.#overdue = outcome.overdue;
    const refused = [...staging.refused, ...outcome.refused].sort((a, b) => a.ordinal - b.ordinal);
    return placesOf(this.#writes, refused);
  }

  overdue(): readonly DeadLetter[] {
    return this.#overdue;
  }

  async commit(decision?: Decision): Promise<readonly WriteRefusal[]> {
    invariant(decision, "PostgreSQL was asked to follow");
    invariant(this.#swapped === this.#next, "rows were committed without being prepared");
    const { database, ledger } = this.#options;
    try {
      const { connection } = await this.#start();
      await ledger.decide(connection, decision);
      this.#started = undefined;
      await database.commit(connection);
      return [];
    } finally {
      await this.abort();
    }
  }

  async abort(): Promise<void> {
    if (this.#started) this.#options.database.abandon(this.#started.connection);
    this.#started = undefined;
    this.#ending.resolve();
  }

  /** The session is over, so its parent will never end. */
  stopWaiting(): void {
    if (this.#after) this.#after.#ending.resolve();
  }

  async #start(): Promise<{ readonly connection: Connection; readonly staging: Staging }> {
    if (this.#started) return this.#started;
    const { database, ledger, pooled } = this.#options;
    if (this.#after) await this.#after.#ending.promise;
    const connection = await database.begin({ setup: `${ledger.enlist}; ${stagingSetup(pooled)}` });
    this.#started = { connection, staging: new Staging(connection) };
    return this.#started;
  }

  async #send(input: Input): Promise<void> {
    const { staging } = await this.#start();
    const { held, layout } = input;
    input.held = [];
    input.heldBytes = 0;
    for (const numbered of held) {
      const { chunk, first } = numbered;
      if (this.#bareBytes === undefined) {
        await staging.write(layout, layout.shadow, { chunk: numberRows(chunk, first), first });
        releaseChunk(numbered);
      } else {
        await staging.write(layout, layout.bare as Shadow, numbered);
        input.kept.push(numbered);
      }
    }
  }

  #shadowOf({ layout }: Staged): Shadow {
    return this.#bareBytes === undefined ? layout.shadow : (layout.bare as Shadow);
  }

  /** Leaves the bare shadows for those with ordinals. */
  async #restage(): Promise<void> {
    this.#bareBytes = undefined;
    for (const input of this.#inputs) {
      input.held = [...input.kept.splice(0), ...input.held];
      if (input.held.length > 0) await this.#send(input);
    }
    await this.#started?.staging.finish();
  }

  async #append(connection: Connection, staged: readonly Staged[]): Promise<OrdinalRefusal[]> {
    const bare = this.#bareBytes !== undefined;
    const shadows = staged.map((input) => ({ ...input, relation: `pg_temp.${this.#shadowOf(input).name}` }));
    const clean = await swapAll(connection, shadows);
    if (bare || !clean) this.#options.clean.learn(clean);
    if (clean) {
      for (const { kept } of this.#inputs) kept.splice(0).forEach(releaseChunk);
      return [];
    }
    await connection.query("RELEASE swap");
    if (bare) await this.#restage();
    return swapEach(connection, staged);
  }
}
