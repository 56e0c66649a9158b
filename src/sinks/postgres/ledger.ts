import type { Connection } from "../../clients/postgres/connection.ts";
import { copyRows } from "../../clients/postgres/copy.ts";
import type { Database } from "../../clients/postgres/database.ts";
import { asciiOnly, block } from "../../clients/postgres/sql.ts";
import { FORMAT, requireFormat } from "../../data/stored.ts";
import { type Amendment, type Decision, type Ledger, type LedgerEntry, ledgerMoved, type Past } from "../ledger.ts";
import { PAGE_BYTES } from "../letters.ts";
import type { SinkContext } from "../sink.ts";
import { OURS, SqlLedger } from "../sql/ledger.ts";
import { ANY_QUEUED } from "../sql/letter-store.ts";
import { PostgresLetters } from "./letters/store.ts";
import { storableIn } from "./letters/write.ts";
import { PostgresRewinder } from "./rewind.ts";
import { BRIEF, dropSideTables, hasTable, install, isInstalled, lockKey, sidePrefix } from "./schema.ts";
import { PostgresShards } from "./shards.ts";
import { Shelves } from "./shelves.ts";

interface LedgerRow extends Pick<LedgerEntry, "snapshot" | "positions" | "fingerprint" | "totals"> {
  readonly format: number;
  readonly generation: number;
  readonly run: string;
  readonly checkpoint: string | null;
  readonly parent: string | null;
  readonly epoch: number | null;
  readonly decided_at: string | null;
  readonly past: Past | null;
  readonly clocks: LedgerEntry["clocks"] | null;
}

const COLUMNS =
  "format, generation, run, checkpoint, parent, epoch, snapshot, positions, fingerprint, totals, decided_at, past, clocks";
const VALUES = `${FORMAT}, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14`;

function valuesOf(entry: LedgerEntry): unknown[] {
  const { claim, checkpoint, snapshot, positions, fingerprint, totals, decidedAt, past, clocks } = entry;
  const documents = [positions, fingerprint, totals].map((value) => asciiOnly(JSON.stringify(value)));
  const at = decidedAt === undefined ? undefined : new Date(decidedAt).toISOString();
  return [
    claim.generation,
    claim.run,
    checkpoint?.id,
    checkpoint?.parent,
    checkpoint?.epoch,
    snapshot,
    ...documents,
    at,
    ...[past, clocks].map((value) => value && asciiOnly(JSON.stringify(value))),
  ];
}

function entryOf(row: LedgerRow): LedgerEntry {
  const { generation, run, checkpoint: id, parent, epoch, snapshot, positions, fingerprint, totals } = row;
  const checkpoint = id === null ? undefined : { id, parent: parent ?? undefined, epoch: epoch as number };
  const decidedAt = row.decided_at === null ? undefined : Date.parse(row.decided_at);
  const entry = { claim: { generation, run }, checkpoint, snapshot, positions, fingerprint, totals, decidedAt };
  return { ...entry, ...(row.past && { past: row.past }), ...(row.clocks && { clocks: row.clocks }) };
}

/** One pipeline's and shard's part of the `onceflow` schema. */
export class PostgresLedger extends SqlLedger implements Ledger {
  /** Begins each transaction that writes, and marks it as one for a later claimant to end. Nothing waits for this lock. */
  readonly enlist: string;
  /** Ends the transactions that other copies have enlisted. */
  readonly evict: string;
  readonly letters: PostgresLetters;
  readonly rewinder: PostgresRewinder;
  readonly shards: PostgresShards;
  readonly #database: Database;
  readonly #key: readonly [pipeline: string, shard: number];
  readonly #prefix: string;

  constructor(database: Database, context: SinkContext) {
    super();
    const { pipeline, shard } = context;
    const [high, low] = lockKey("pipeline", pipeline, shard);
    this.#database = database;
    this.#key = [pipeline, shard];
    this.letters = new PostgresLetters(database, this.#key);
    this.rewinder = new PostgresRewinder(database, context);
    this.shards = new PostgresShards(
      database,
      pipeline,
      (shard) => new PostgresLedger(database, { ...context, shard }),
    );
    this.#prefix = sidePrefix(context);
    this.enlist = `SELECT pg_advisory_xact_lock_shared(${high}, ${low})`;
    // A copy under another role cannot be ended. It is still fenced, and is waited for.
    this.evict = block(`DECLARE other integer; BEGIN
      FOR other IN SELECT pid FROM pg_locks
        WHERE locktype = 'advisory' AND classid = ${high} AND objid = ${low} AND objsubid = 2 AND pid <> pg_backend_pid()
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      LOOP BEGIN PERFORM pg_terminate_backend(other); EXCEPTION WHEN insufficient_privilege THEN NULL; END; END LOOP;
    END`);
  }

  read(): Promise<LedgerEntry | undefined> {
    return this.#database.transaction(async (connection) =>
      (await isInstalled(connection)) ? this.#select(connection) : undefined,
    );
  }

  async amend(decide: (entry: LedgerEntry | undefined) => Amendment | undefined): Promise<LedgerEntry | undefined> {
    const installed = await this.#database.transaction(
      async (connection) => {
        if (await isInstalled(connection)) return true;
        if (!decide(undefined)) return false;
        await install(connection);
        return true;
      },
      { setup: BRIEF },
    );
    if (!installed) return undefined;
    return this.#database.transaction(
      async (connection) => {
        for (let evicted = false; ; ) {
          if (!evicted && decide(await this.#select(connection))) {
            // A copy that slips in after this is ended by the next try.
            await connection.query(`${this.evict}; SET LOCAL lock_timeout = '5s'`);
            evicted = true;
          }
          const entry = await this.#select(connection, "FOR UPDATE");
          const amendment = decide(entry);
          if (!amendment) return entry;
          // With no row there was nothing to lock, and another claimant may make it first.
          if (evicted && (await this.store(connection, amendment, entry !== undefined))) return amendment.entry;
        }
      },
      { setup: `${BRIEF}; ${this.enlist}` },
    );
  }

  heldOver(): Promise<number> {
    const { table } = new Shelves(this.#prefix).records;
    return this.#database.transaction(async (connection) => {
      const found = await hasTable(connection, table);
      const [row] = found ? await connection.query<{ sum: string | null }>(`SELECT sum(rows) FROM ${table}`) : [];
      return Number(row?.sum ?? 0);
    });
  }

  /** Writes a decision in the transaction of its rows, which from here to its end holds the ledger row's lock. */
  async decide(connection: Connection, decision: Decision): Promise<void> {
    const { entry, segments, outbox, reloaded, marks = [] } = decision;
    const key = this.#key;
    const whole = segments.filter((segment) => segment.full);
    const moved = await connection.query<{ waiting: boolean }>(
      `WITH moved AS (
        UPDATE onceflow.ledger SET (${COLUMNS}) = (${VALUES})
        WHERE ${OURS} AND format = ${FORMAT} AND generation = $3 AND run = $4 AND checkpoint IS NOT DISTINCT FROM $6 RETURNING 1),
      delivered AS (DELETE FROM onceflow.outbox WHERE ${OURS} AND EXISTS (SELECT FROM moved)),
      replaced AS (DELETE FROM onceflow.segments WHERE ${OURS} AND EXISTS (SELECT FROM moved) AND cardinality($15::text[]) > 0
        AND (step, key_group) IN (SELECT * FROM unnest($15::text[], $16::integer[])))
      SELECT ${ANY_QUEUED} AS waiting FROM moved`,
      [...key, ...valuesOf(entry), whole.map(({ step }) => step), whole.map(({ group }) => group)],
    );
    if (moved.length === 0) throw ledgerMoved();
    if (reloaded) {
      await this.forget(connection);
      await this.letters.endReload(connection);
    }
    this.letters.waiting = moved[0].waiting;
    await copyRows(connection, "onceflow.segments", segments, ({ step, group, epoch, full, bytes }) => [
      ...key,
      step,
      group,
      BigInt(epoch),
      full,
      bytes,
    ]);
    await copyRows(connection, "onceflow.outbox", outbox.entries(), (part) => [...key, ...part]);
    await this.rewinder.write(connection, marks);
    await this.letters.write(connection, decision);
  }

  async forget(connection: Connection): Promise<void> {
    for (const table of ["segments", "outbox", "targets", "marks"])
      await connection.query(`DELETE FROM onceflow.${table} WHERE ${OURS}`, this.#key);
    await connection.query(dropSideTables(this.#prefix));
  }

  /** Takes the row as a whole, so that a format with other columns is still recognized. */
  async #select(connection: Connection, lock = ""): Promise<LedgerEntry | undefined> {
    const sql = `SELECT to_json(ledger)::text AS row, ${ANY_QUEUED} AS waiting FROM onceflow.ledger WHERE ${OURS} ${lock}`;
    const [found] = await connection.query<{ row: string; waiting: boolean }>(sql, this.#key);
    if (!found) return undefined;
    this.letters.waiting = found.waiting;
    return this.entryOf(found.row);
  }

  /** Of a ledger row as JSON. */
  entryOf(json: string): LedgerEntry {
    const row: LedgerRow = JSON.parse(json);
    requireFormat(row.format, `The ledger of ${this.#key[0]} in ${this.#database.address.label}`);
    return entryOf(row);
  }

  async store(connection: Connection, amendment: Amendment, exists: boolean): Promise<boolean> {
    const { entry, drop, unmark, erase, record } = amendment;
    const key = this.#key;
    const stored = await connection.query(
      exists
        ? `UPDATE onceflow.ledger SET (${COLUMNS}) = (${VALUES}) WHERE ${OURS} RETURNING 1`
        : `INSERT INTO onceflow.ledger (pipeline, shard, ${COLUMNS}) VALUES ($1, $2, ${VALUES}) ON CONFLICT DO NOTHING RETURNING 1`,
      [...key, ...valuesOf(entry)],
    );
    if (stored.length === 0) return false;
    if (drop === "everything") {
      await this.forget(connection);
      await this.letters.retire(connection);
    } else if (drop)
      await connection.query(`DELETE FROM onceflow.segments WHERE ${OURS} AND step = ANY ($3)`, [...key, drop]);
    if (unmark?.length) await this.rewinder.unmark(connection, unmark);
    if (erase) {
      await this.rewinder.erase(connection, erase);
      await this.letters.setAside(connection, erase);
    }
    if (record) {
      const texts = [record.command, record.detail].map(await storableIn(this.#database));
      await connection.query("INSERT INTO onceflow.history VALUES ($1, $2, $3, $4)", [...key, ...texts]);
    }
    return true;
  }

  protected async *pages<Row>(snapshot: string, table: string, columns: string, order: string): AsyncIterable<Row> {
    const connection = await this.#database.begin({ snapshot: true });
    let done = false;
    try {
      const named = `SELECT FROM onceflow.ledger WHERE ${OURS} AND snapshot = $3`;
      if (!(await isInstalled(connection)) || (await connection.query(named, [...this.#key, snapshot])).length === 0)
        throw ledgerMoved();
      const pages = await connection.query<{ tids: string }>(
        `SELECT array_agg(ctid)::text AS tids FROM (
          SELECT ctid, sum(octet_length(bytes) + 200) OVER (ORDER BY ${order}) AS upto FROM onceflow.${table} WHERE ${OURS}) sized
        GROUP BY upto / ${PAGE_BYTES} ORDER BY min(upto)`,
        this.#key,
      );
      for (const { tids } of pages) {
        yield* await connection.query<Row>(
          `SELECT ${columns} FROM onceflow.${table} WHERE ctid = ANY ($1::tid[]) ORDER BY ${order}`,
          [tids],
        );
      }
      done = true;
    } finally {
      if (done) await this.#database.commit(connection);
      else this.#database.abandon(connection);
    }
  }
}
