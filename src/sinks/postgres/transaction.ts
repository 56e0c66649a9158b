import { isDeepStrictEqual } from "node:util";
import { type Connection, deferred } from "../../clients/postgres/connection.ts";
import type { Database } from "../../clients/postgres/database.ts";
import { invariant } from "../../data/errors.ts";
import type { Checkpoint, DeadLetter, Decision } from "../ledger.ts";
import type { Closing, SinkTransaction, WriteRefusal } from "../sink.ts";
import { altered } from "./catalog.ts";
import type { Chunk } from "./encoder/recipe.ts";
import type { Follower } from "./follower.ts";
import type { PostgresLedger } from "./ledger.ts";
import { reload } from "./replace.ts";
import { placesOf, type Round, type RoundOutcome, type Write } from "./round.ts";
import { Shadows } from "./shadows.ts";
import { Staging, stagingSetup } from "./staging.ts";
import { CHUNK_ROWS, inBareShadow } from "./statements.ts";
import { swapAll, swapEach } from "./swap.ts";
import type { Targets } from "./targets.ts";
import { upsert } from "./upsert/upsert.ts";

export interface TransactionOptions {
  readonly database: Database;
  readonly ledger: PostgresLedger;
  /** Undefined if the database leads. */
  readonly follower: Follower | undefined;
  readonly targets: Targets;
  readonly pooled: boolean;
  /** Takes no connection until this one has ended. */
  readonly after: Transaction | undefined;
}

const MOST_ROWS = 2 ** 31;

/** One checkpoint, as one transaction of the server's. */
export class Transaction implements SinkTransaction<Chunk> {
  readonly checkpoint: Checkpoint;
  readonly #options: Omit<TransactionOptions, "after">;
  readonly #ending = deferred<void>();
  readonly #shadows: Shadows;
  readonly #writes: (Write & { readonly index: number })[] = [];
  /** For each input, the last write that was vouched for. Rows of any write up to it may have been dropped. */
  readonly #vouched = new Map<number, number>();
  #overdue: readonly DeadLetter[] = [];
  #refused: readonly WriteRefusal[] = [];
  /** A follower has found that it holds this checkpoint. */
  #repeated = false;
  #altered = false;
  #next = 0;
  /** What `#next` was at the swap. */
  #swapped = 0;
  #after: Transaction | undefined;
  #started: { readonly connection: Connection; readonly staging: Staging } | undefined;

  constructor(checkpoint: Checkpoint, { after, ...options }: TransactionOptions) {
    this.checkpoint = checkpoint;
    this.#options = options;
    this.#shadows = new Shadows(options.targets, async () => (await this.#start()).staging);
    this.#after = after;
    if (after) {
      after.#ending.promise.then(() => {
        this.#after = undefined;
      });
    }
  }

  async write(index: number, chunk: Chunk): Promise<void> {
    const rows = chunk.offsets.length - 1;
    const first = this.#next;
    this.#writes.push({ index, first, rows });
    if (rows === 0) return;
    // Each write starts a chunk of the swap's loop, so that no chunk holds the rows of two inputs.
    this.#next += Math.ceil(rows / CHUNK_ROWS) * CHUNK_ROWS;
    invariant(this.#next < MOST_ROWS, "a checkpoint has more than two billion rows");
    await this.#shadows.write(index, { chunk, first }, !!this.#after);
  }

  vouch(index: number): boolean {
    const sure = this.#next < MOST_ROWS / 2 && this.#shadows.vouch(index);
    if (sure) this.#vouched.set(index, this.#writes.length - 1);
    return sure;
  }

  async prepare(closing?: Closing): Promise<readonly WriteRefusal[]> {
    const { follower } = this.#options;
    await this.#shadows.finish();
    if (!follower) return this.#swap(closing);
    const { connection } = await this.#start();
    const earlier = await follower.enter(connection, this.checkpoint);
    this.#repeated = earlier !== undefined;
    this.#refused = earlier ?? (await this.#swap(undefined));
    return this.#refused;
  }

  async #swap(closing: Closing | undefined): Promise<readonly WriteRefusal[]> {
    const { targets } = this.#options;
    const shadows = this.#shadows;
    const reloads = targets.layouts.some(({ options }) => options.mode === "replace");
    const final = !!closing?.final;
    if (shadows.staged.length === 0 && !(reloads ? final : targets.waiting.due(final))) return [];
    const { connection, staging } = await this.#start();
    const changes = targets.waiting.any || shadows.staged.some(({ layout }) => layout.keying);
    // Two shards may have changes to one key, and each must see what the other has made of it.
    if (changes && targets.turn) await connection.query(targets.turn);
    await targets.alter(connection);
    this.#altered = true;
    if (shadows.outdated || staging.spoiled) await shadows.restage();
    const round = { connection, targets, staged: shadows.staged, closing, writes: this.#writes };
    const outcome = await (reloads ? reload(round) : changes ? this.#upsert(round) : this.#append(round));
    shadows.release();
    this.#swapped = this.#next;
    this.#overdue = outcome.overdue;
    const refused = [...staging.refused, ...outcome.refused].sort((a, b) => a.ordinal - b.ordinal);
    const refusals = placesOf(this.#writes, refused);
    this.#requireAsVouched(refusals);
    return refusals;
  }

  /** The records that were vouched for are gone, so if a table has become stricter they must be read again. */
  #requireAsVouched(refusals: readonly WriteRefusal[]): void {
    const { targets } = this.#options;
    for (const { table, traits } of this.#shadows.vouched) {
      if (!isDeepStrictEqual(targets.habitsOf(table).traits, traits)) throw altered(table.label);
    }
    for (const { write } of refusals) {
      const { index } = this.#writes[write];
      if (write <= (this.#vouched.get(index) ?? -1)) throw altered(targets.nameOf(targets.layouts[index]));
    }
  }

  overdue(): readonly DeadLetter[] {
    return this.#overdue;
  }

  async commit(decision?: Decision): Promise<readonly WriteRefusal[]> {
    const { database, ledger, follower, targets } = this.#options;
    invariant(!decision === !!follower, "only the lead is given the decision");
    try {
      if (this.#repeated) return [];
      invariant(this.#swapped === this.#next, "rows were committed without being prepared");
      const { connection } = await this.#start();
      if (decision) await ledger.decide(connection, decision);
      else await follower?.record(connection, this.checkpoint.id, this.#refused);
      this.#started = undefined;
      await database.commit(connection);
      if (this.#altered) targets.altered();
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
    const connection = await database.begin({ setup: `${ledger.enlist}; ${stagingSetup(pooled)}`, long: true });
    this.#started = { connection, staging: new Staging(connection) };
    return this.#started;
  }

  async #append({ connection, targets, staged }: Round): Promise<RoundOutcome> {
    const { bare } = this.#shadows;
    const clean = await swapAll(connection, bare ? staged.map(inBareShadow) : staged);
    if (bare || !clean) targets.clean.learn(clean);
    if (clean) return { refused: [], overdue: [] };
    if (bare) {
      // The rows that are staged again must outlast a rollback of the swap.
      await connection.query("RELEASE swap");
      await this.#shadows.restage();
      await connection.query("SAVEPOINT swap");
    }
    return { refused: await swapEach(connection, staged), overdue: [] };
  }

  /** Thinned changes stand for all only if each is taken, and if their tables are as they were last seen. */
  async #upsert(round: Round): Promise<RoundOutcome> {
    const { connection, targets } = round;
    const habits = this.#shadows.thinned.map((table) => targets.habitsOf(table));
    if (habits.length === 0) return upsert(round);
    const seen = habits.map(({ traits }) => traits);
    await connection.query("SAVEPOINT thinned");
    const outcome = await upsert({ ...round, staged: await this.#shadows.sendThinned() });
    const taken = outcome.refused.length === 0 && !targets.waiting.any;
    for (const habit of habits) {
      habit.thinnable.learn(taken);
      habit.proven = taken;
    }
    if (taken && habits.every(({ traits }, i) => isDeepStrictEqual(traits, seen[i]))) return outcome;
    await connection.query("ROLLBACK TO thinned");
    await this.#shadows.restage();
    return upsert(round);
  }
}
