import { invariant } from "../../data/errors.ts";
import { type Checkpoint, type DeadLetter, type Decision, ledgerMoved } from "../ledger.ts";
import type { Closing, SinkTransaction, WriteRefusal } from "../sink.ts";
import type { ChunkCopier } from "./append.ts";
import type { Connection } from "./connection.ts";
import type { Database } from "./database.ts";
import type { Chunk } from "./encoder/recipe.ts";
import { hold, repeated } from "./follower.ts";
import type { DuckDbLedger } from "./ledger.ts";
import { Reload } from "./replace.ts";
import { sidePrefix } from "./schema.ts";
import { refusalsOf, Shadows } from "./shadows.ts";
import { persistently, swap } from "./swap/swap.ts";
import type { Targets } from "./targets.ts";

/** Rows wait in memory up to this much. So a slow stream needs the file only while it commits. */
const STAGED_AT = 4 * 1024 * 1024;

export interface TransactionOptions {
  readonly database: Database;
  /** Undefined if the file follows. */
  readonly ledger: DuckDbLedger | undefined;
  readonly targets: Targets;
  readonly copiers: readonly ChunkCopier[];
}

/** One checkpoint, on a connection of its own. */
export class Transaction implements SinkTransaction<Chunk> {
  readonly #checkpoint: Checkpoint;
  readonly #options: TransactionOptions;
  readonly #shadows: Shadows;
  #connection: Connection | undefined;
  #refused: readonly WriteRefusal[] | undefined;
  #overdue: readonly DeadLetter[] = [];
  /** A follower has found that it holds this checkpoint. */
  #repeated = false;

  constructor(checkpoint: Checkpoint, options: TransactionOptions) {
    this.#checkpoint = checkpoint;
    this.#options = options;
    this.#shadows = new Shadows(options.targets, options.copiers);
  }

  async write(input: number, chunk: Chunk): Promise<void> {
    this.#shadows.add(input, chunk);
    if (this.#shadows.bytes >= STAGED_AT) await this.#shadows.stage(await this.#connect());
  }

  async prepare(closing?: Closing): Promise<readonly WriteRefusal[]> {
    const { ledger, targets } = this.#options;
    const shadows = this.#shadows;
    const connection = await this.#connect();
    await shadows.stage(connection);
    if (!shadows.empty || targets.reloads) await targets.refit(connection, shadows.extents);
    const writes = await shadows.finish(connection);
    invariant(closing || !targets.reloads, "a reload was asked to follow");
    const reload = targets.reloads && new Reload(connection, targets, writes, closing as Closing);
    this.#refused = await persistently(connection, async () => {
      const earlier = ledger ? undefined : await repeated(connection, targets.context, this.#checkpoint);
      this.#repeated = earlier !== undefined;
      if (earlier) return earlier;
      if (reload) this.#overdue = await reload.run();
      else await swap(connection, writes, targets.wary);
      return refusalsOf(writes);
    });
    return this.#refused;
  }

  overdue(): readonly DeadLetter[] {
    return this.#overdue;
  }

  async commit(decision?: Decision): Promise<readonly WriteRefusal[]> {
    const { database, ledger, targets } = this.#options;
    invariant(!decision === !ledger, "only the lead is given the decision");
    invariant(this.#refused || this.#shadows.empty, "rows were committed without being prepared");
    try {
      if (!this.#refused) await this.prepare();
      if (this.#repeated) return [];
      const connection = this.#connection as Connection;
      await database.file.writing(async () => {
        if (decision) await ledger?.decide(connection, decision);
        else await hold(connection, targets.context, this.#checkpoint.id, this.#refused);
        await connection.query("COMMIT");
      });
      return [];
    } finally {
      await this.abort();
    }
  }

  async abort(): Promise<void> {
    if (this.#connection) await this.#options.database.disconnect(this.#connection);
  }

  async #connect(): Promise<Connection> {
    if (this.#connection) return this.#connection;
    const { database, targets } = this.#options;
    // Connecting would make a new file in the place of one that was deleted.
    if (!database.file.exists) throw ledgerMoved();
    this.#connection = await database.connect();
    database.file.enlisted.set(this.#connection, sidePrefix(targets.context));
    return this.#connection;
  }
}
