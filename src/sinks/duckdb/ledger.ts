import { isDeepStrictEqual } from "node:util";
import { FORMAT, requireFormat } from "../../data/stored.ts";
import { type Amendment, type Decision, type Ledger, type LedgerEntry, ledgerMoved } from "../ledger.ts";
import { PAGE_BYTES } from "../letters.ts";
import { OURS, SqlLedger } from "../sql/ledger.ts";
import { ANY_QUEUED } from "../sql/letter-store.ts";
import type { Connection } from "./connection.ts";
import type { Database } from "./database.ts";
import { DuckDbLetters } from "./letters.ts";
import { install, isInstalled, keyOf, type Owner, ownTables, sidePrefix } from "./schema.ts";

/** JSON leaves out what is undefined. */
function entryOf(text: string): LedgerEntry {
  const { checkpoint, decidedAt, ...rest } = JSON.parse(text);
  return { ...rest, checkpoint: checkpoint && { parent: undefined, ...checkpoint }, decidedAt };
}

/** One pipeline's and shard's part of the `onceflow` schema. */
export class DuckDbLedger extends SqlLedger implements Ledger {
  readonly letters: DuckDbLetters;
  readonly #database: Database;
  readonly #key: readonly [pipeline: string, shard: number];
  readonly #prefix: string;

  constructor(database: Database, owner: Owner) {
    super();
    this.#database = database;
    this.#key = keyOf(owner);
    this.#prefix = sidePrefix(owner);
    this.letters = new DuckDbLetters(database, this.#key);
  }

  read(): Promise<LedgerEntry | undefined> {
    return this.#database.own(undefined, (connection) => this.#select(connection));
  }

  async amend(decide: (entry: LedgerEntry | undefined) => Amendment | undefined): Promise<LedgerEntry | undefined> {
    if (!this.#database.file.exists && !decide(undefined)) return undefined;
    return this.#database.exclusive(async (connection) => {
      const before = (await isInstalled(connection)) ? await this.#select(connection) : undefined;
      const amendment = decide(before);
      if (!amendment) return before;
      const { entry, drop, record } = amendment;
      await this.#database.evict(this.#prefix);
      await install(connection);
      await this.#store(connection, entry);
      if (drop === "everything") {
        await this.#forget(connection);
        await this.letters.retire(connection);
      } else if (drop) {
        const sql = `DELETE FROM onceflow.segments WHERE ${OURS} AND step = ANY ($3)`;
        await connection.query(sql, [...this.#key, drop]);
      }
      if (record) await this.letters.record(connection, record.command, record.detail);
      return entry;
    });
  }

  heldOver(): Promise<number> {
    const sql = `SELECT coalesce(sum(count), 0)::double AS n FROM onceflow.shelved_records WHERE ${OURS}`;
    return this.#database.own(0, async (connection) => (await connection.query<{ n: number }>(sql, this.#key))[0].n);
  }

  /**
   * Writes a decision in the transaction of its rows. That may have begun before another copy's claim, which it would
   * not see. But the claim has then ended it, and a change of the same row would conflict besides.
   */
  async decide(connection: Connection, decision: Decision): Promise<void> {
    const { entry, segments, outbox, reloaded } = decision;
    const key = this.#key;
    const stored = await this.#select(connection);
    if (!isDeepStrictEqual(stored?.claim, entry.claim) || stored?.checkpoint?.id !== entry.checkpoint.parent)
      throw ledgerMoved();
    await this.#store(connection, entry);
    await connection.query(`DELETE FROM onceflow.outbox WHERE ${OURS}`, key);
    const whole = segments.filter(({ full }) => full);
    if (whole.length > 0) {
      await connection.query(
        `DELETE FROM onceflow.segments WHERE ${OURS} AND (step, key_group) IN (SELECT unnest($3), unnest($4::int[]))`,
        [...key, whole.map(({ step }) => step), whole.map(({ group }) => group)],
      );
    }
    if (reloaded) {
      await this.#forget(connection);
      await this.letters.endReload(connection);
    }
    await connection.insert(
      "segments",
      segments.map((s) => [...key, s.step, s.group, s.epoch, s.full, s.bytes]),
    );
    await connection.insert(
      "outbox",
      outbox.map((bytes, part) => [...key, part, bytes]),
    );
    await this.letters.write(connection, decision);
  }

  async #forget(connection: Connection): Promise<void> {
    for (const table of ["segments", "outbox", "targets", "shelved_records"])
      await connection.query(`DELETE FROM onceflow.${table} WHERE ${OURS}`, this.#key);
    for (const name of await ownTables(connection, this.#prefix)) await connection.query(`DROP TABLE onceflow.${name}`);
  }

  async #select(connection: Connection): Promise<LedgerEntry | undefined> {
    const sql = `SELECT *, ${ANY_QUEUED} AS waiting FROM onceflow.ledger WHERE ${OURS}`;
    const [row] = await connection.query<{ format: number; entry: string; waiting: boolean }>(sql, this.#key);
    if (!row) return undefined;
    this.letters.waiting = row.waiting;
    requireFormat(row.format, `The ledger of ${this.#key[0]} in ${this.#database.file.path}`);
    return entryOf(row.entry);
  }

  async #store(connection: Connection, entry: LedgerEntry): Promise<void> {
    await connection.query(`DELETE FROM onceflow.ledger WHERE ${OURS}`, this.#key);
    await connection.insert("ledger", [[...this.#key, FORMAT, entry.checkpoint?.id, JSON.stringify(entry)]]);
  }

  protected async *pages<Row>(snapshot: string, table: string, columns: string, order: string): AsyncIterable<Row> {
    if (!this.#database.file.exists) throw ledgerMoved();
    const connection = await this.#database.connect();
    try {
      await connection.query("BEGIN");
      if (!(await isInstalled(connection)) || (await this.#select(connection))?.snapshot !== snapshot)
        throw ledgerMoved();
      const pages = await connection.query<{ ids: bigint[] }>(
        `SELECT list(id) AS ids FROM (SELECT id, sum(size) OVER (ORDER BY ${order}) AS upto FROM (
          SELECT rowid AS id, octet_length(bytes) + 200 AS size, ${order} FROM onceflow.${table} WHERE ${OURS}))
        GROUP BY upto // ${PAGE_BYTES} ORDER BY min(upto)`,
        this.#key,
      );
      for (const { ids } of pages) {
        const sql = `SELECT ${columns} FROM onceflow.${table} WHERE rowid IN (${ids}) ORDER BY ${order}`;
        yield* await connection.query<Row>(sql);
      }
    } finally {
      await this.#database.disconnect(connection);
    }
  }
}
