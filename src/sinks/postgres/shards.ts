import type { Connection } from "../../clients/postgres/connection.ts";
import { copyRows } from "../../clients/postgres/copy.ts";
import type { Database } from "../../clients/postgres/database.ts";
import type { Arrangement, LedgerEntry, ShardLedger, ShardStanding } from "../ledger.ts";
import type { PostgresLedger } from "./ledger.ts";
import { BRIEF, install, isInstalled, lockKey } from "./schema.ts";

/** The partition in a letter's context, or 0 for a row that stems from no record. */
const PARTITION = `coalesce(substring(context FROM '"partition":"([0-9]{1,9})"')::int, 0)`;

/** The ledger rows of all of a pipeline's shards. */
export class PostgresShards implements ShardLedger {
  readonly #database: Database;
  readonly #pipeline: string;
  readonly #shard: (shard: number) => PostgresLedger;

  constructor(database: Database, pipeline: string, shard: (shard: number) => PostgresLedger) {
    this.#database = database;
    this.#pipeline = pipeline;
    this.#shard = shard;
  }

  read(): Promise<ShardStanding[]> {
    return this.#database.transaction(async (connection) =>
      (await isInstalled(connection)) ? this.#select(connection) : [],
    );
  }

  async arrange(arrangement: Arrangement): Promise<boolean> {
    const { from, to } = arrangement;
    const setup = BRIEF;
    await this.#database.transaction(async (connection) => (await isInstalled(connection)) || install(connection), {
      setup,
    });
    const unmoved = (now: readonly ShardStanding[]) =>
      now.length === from.length && now.every(({ entry }, shard) => entry.snapshot === from[shard].snapshot);
    return this.#database.transaction(
      async (connection) => {
        await connection.query(`SELECT pg_advisory_xact_lock(${lockKey("shards", this.#pipeline)})`);
        if (!unmoved(await this.#select(connection))) return false;
        for (const shard of from.keys()) await connection.query(this.#shard(shard).evict);
        if (!unmoved(await this.#select(connection, "FOR UPDATE OF l"))) return false;
        // Another row can be made by a run with no shards, which then has the pipeline.
        if (from.length === 0 && !(await this.#shard(0).store(connection, { entry: to[0] }, false))) return false;
        await this.#rewrite(connection, arrangement);
        return true;
      },
      { setup },
    );
  }

  async #rewrite(connection: Connection, { from, to, move, record }: Arrangement): Promise<void> {
    const run = (sql: string, ...values: unknown[]) => connection.query(sql, [this.#pipeline, ...values]);
    if (move) {
      await this.#moveState(connection, move, to[0]);
      await run(
        `INSERT INTO onceflow.targets SELECT DISTINCT ON (new, name) $1::text, new, name, relation
        FROM onceflow.targets, generate_series(0, $2::int - 1) new WHERE pipeline = $1 ON CONFLICT DO NOTHING`,
        to.length,
      );
      await run(
        `UPDATE onceflow.dead_letters SET shard = ${PARTITION} % $2 WHERE pipeline = $1 AND shard <> ${PARTITION} % $2`,
        to.length,
      );
    }
    await run("DELETE FROM onceflow.marks WHERE pipeline = $1");
    await run("DELETE FROM onceflow.ledger WHERE pipeline = $1 AND shard >= $2", to.length);
    for (let shard = to.length; shard < from.length; shard++) await this.#shard(shard).forget(connection);
    for (const [shard, entry] of to.entries()) {
      const exists = shard < Math.max(1, from.length);
      const drop = move || from.length === 0 ? undefined : "everything";
      await this.#shard(shard).store(connection, { entry, drop, record: shard === 0 ? record : undefined }, exists);
    }
  }

  /** One key group of one step is in memory at a time. */
  async #moveState(connection: Connection, move: NonNullable<Arrangement["move"]>, { checkpoint }: LedgerEntry) {
    const groups = await connection.query<{ step: string; group: number }>(
      "SELECT DISTINCT step, key_group AS group FROM onceflow.segments WHERE pipeline = $1",
      [this.#pipeline],
    );
    const shards = "ARRAY (SELECT shard FROM onceflow.ledger WHERE pipeline = $1)";
    for (const { step, group } of groups) {
      const stored = await connection.query<{ shard: number; bytes: Uint8Array }>(
        `WITH gone AS (DELETE FROM onceflow.segments
          WHERE pipeline = $1 AND shard = ANY (${shards}) AND step = $2 AND key_group = $3 RETURNING shard, epoch, bytes)
        SELECT shard, bytes FROM gone ORDER BY shard, epoch`,
        [this.#pipeline, step, group],
      );
      const epoch = BigInt(checkpoint?.epoch ?? 0);
      await copyRows(connection, "onceflow.segments", move(step, group, stored), ([shard, bytes]) => [
        this.#pipeline,
        shard,
        step,
        group,
        epoch,
        true,
        bytes,
      ]);
    }
  }

  async #select(connection: Connection, lock = ""): Promise<ShardStanding[]> {
    const rows = await connection.query<{ row: string; owes: boolean }>(
      `SELECT to_json(l)::text AS row, EXISTS (SELECT FROM onceflow.outbox WHERE pipeline = $1 AND shard = l.shard)
        OR EXISTS (SELECT FROM onceflow.dead_letters WHERE pipeline = $1 AND queued AND shard = l.shard) AS owes
      FROM onceflow.ledger l WHERE pipeline = $1 ORDER BY shard ${lock}`,
      [this.#pipeline],
    );
    const first = this.#shard(0);
    return rows.map(({ row, owes }) => ({ entry: first.entryOf(row), owes }));
  }
}
