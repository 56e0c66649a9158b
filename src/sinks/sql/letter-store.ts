import { COMMONEST } from "../../data/tally.ts";
import type { Ledger } from "../ledger.ts";
import {
  type Correction,
  checkCorrection,
  type LetterFilter,
  type LetterStore,
  PAGE_BYTES,
  pagesOf,
  QUEUE_PAGE,
  type QueuedLetter,
  type ReplayRequest,
  type ReplayStanding,
  type StoredLetter,
} from "../letters.ts";

export interface Queries {
  query<Row>(sql: string, values?: readonly unknown[]): Promise<Row[]>;
}

/** Makes a text one that the database can store. */
export type Storable = (text: string) => string;
export type LetterWork<C, T> = (connection: C, text: Storable) => Promise<T>;

/** The expressions that databases spell differently. */
export interface Dialect {
  /** A letter's time in ISO 8601. */
  readonly at: string;
  /** The time, which is no earlier than that of the transaction's letters. */
  readonly now: string;
  /** The start of a letter's payload. */
  cut(bytes: number): string;
}

export const TABLE = "onceflow.dead_letters";
/** `$1` is the pipeline, and `$2` the shard. A letter is replayed by the shard that refused it. */
export const ANY_QUEUED = `EXISTS (SELECT 1 FROM ${TABLE} WHERE pipeline = $1 AND queued AND shard = $2)`;

const MATCHES = `pipeline = $1 AND ($2::int8[] IS NULL OR id = ANY ($2::int8[])) AND id > $3::int8 AND ($4::text IS NULL OR step = $4)
  AND strpos(reason, $5) > 0 AND "at" >= $6::timestamptz AND "at" < $7::timestamptz`;
export const UNQUEUED = "queued = false, new_payload = NULL, new_key = NULL";

/** The first letters that meet a condition, up to a count and to about `PAGE_BYTES` of `size`. */
const paged = (columns: string, condition: string, size: string, limit: number) =>
  `SELECT ${columns} FROM ${TABLE} l WHERE pipeline = $1 AND id = ANY (ARRAY (
    SELECT id FROM (SELECT id, sum(size) OVER (ORDER BY id) - size AS before FROM (
      SELECT id, ${size} AS size FROM ${TABLE} WHERE ${condition} ORDER BY id LIMIT ${limit}) first) sized
    WHERE before < ${PAGE_BYTES})::int8[]) ORDER BY l.id`;

export const withoutNulls = <T>(row: object) =>
  Object.fromEntries(Object.entries(row).filter(([, v]) => v !== null)) as T;

/** One pipeline's rows of `onceflow.dead_letters`, in SQL that PostgreSQL and DuckDB share. An empty `key` or `context` is none. */
export abstract class SqlLetters<C extends Queries> implements LetterStore {
  waiting = false;
  protected readonly pipeline: string;
  protected readonly shard: number;
  readonly #dialect: Dialect;

  constructor([pipeline, shard]: readonly [string, number], dialect: Dialect) {
    this.pipeline = pipeline;
    this.shard = shard;
    this.#dialect = dialect;
  }

  /** One transaction, or `none` in a database that holds nothing of Onceflow's. */
  protected abstract use<T>(none: T, work: LetterWork<C, T>): Promise<T>;

  /** Runs a query that joins the table to a long list. */
  protected joined<T>(_connection: C, query: () => Promise<T>): Promise<T> {
    return query();
  }

  /** Their records will be read again, so these letters must never be replayed. */
  async retire(connection: C): Promise<void> {
    const sql = `UPDATE ${TABLE} SET context = '', shard = 0, rewound = false, ticket = NULL, ${UNQUEUED} WHERE pipeline = $1 AND (queued OR context <> '')`;
    await connection.query(sql, [this.pipeline]);
  }

  /** Deletes the letters of the reloads before the one that is ending, whose rows have now been replaced. */
  async endReload(connection: C): Promise<void> {
    const last = (command: string) =>
      `(SELECT max("at") FROM onceflow.history WHERE pipeline = $1 AND shard = $2 AND command = '${command}')`;
    const sql = `DELETE FROM ${TABLE} WHERE pipeline = $1 AND "at" <= ${last("replace")} AND "at" > coalesce(${last("reset")}, '-infinity')`;
    const count = await this.changed(connection, sql, [this.pipeline, this.shard]);
    await this.record(connection, "replace", `Deleted ${count} dead letters of earlier reloads.`);
  }

  summary(): ReturnType<Ledger["deadLetters"]> {
    const sql = `SELECT reason, count(*)::float8 AS count, (sum(count(*)) OVER ())::float8 AS total FROM ${TABLE}
      WHERE pipeline = $1 GROUP BY reason ORDER BY 2 DESC, 1 LIMIT ${COMMONEST}`;
    return this.use({ count: 0, reasons: [] }, async (connection) => {
      const rows = await connection.query<{ reason: string; count: number; total: number }>(sql, [this.pipeline]);
      return { count: rows[0]?.total ?? 0, reasons: rows.map(({ total, ...reason }) => reason) };
    });
  }

  count(filter: LetterFilter): Promise<number> {
    return this.use(0, async (connection, text) => {
      const sql = `SELECT count(*)::float8 AS count FROM ${TABLE} WHERE ${MATCHES}`;
      return (await connection.query<{ count: number }>(sql, this.#values(filter, text)))[0].count;
    });
  }

  page(filter: LetterFilter, limit: number, cut?: number): Promise<StoredLetter[]> {
    const bytes = cut === undefined ? "payload, original" : `${this.#dialect.cut(cut)} AS payload`;
    const columns = `id::text AS id, step, origin, reason, ${bytes}, nullif(key, '') AS key,
      CASE WHEN NOT rewound THEN nullif(context, '') END AS context,
      ${this.#dialect.at} AS "at", queued, held`;
    const size = `${cut ?? "octet_length(payload) + coalesce(octet_length(original), 0)"} + coalesce(octet_length(key), 0)`;
    return this.use([], async (connection, text) =>
      (await connection.query<object>(paged(columns, MATCHES, size, limit), this.#values(filter, text))).map(
        withoutNulls<StoredLetter>,
      ),
    );
  }

  discard(filter: LetterFilter): Promise<number> {
    return this.use(0, async (connection, text) => {
      const count = await this.changed(connection, `DELETE FROM ${TABLE} WHERE ${MATCHES}`, this.#values(filter, text));
      if (count > 0) await this.record(connection, "dead-letters discard", text(JSON.stringify({ count, ...filter })));
      return count;
    });
  }

  queue({ ticket, letters, at }: ReplayRequest): ReturnType<LetterStore["queue"]> {
    return this.use({ queued: 0, missing: 0 }, async (connection, text) => {
      const step = at === undefined ? null : text(at);
      const counts = { queued: 0, missing: 0 };
      const corrected = Symbol.asyncIterator in letters;
      if (corrected) {
        for await (const page of pagesOf(letters)) {
          const queued = await this.#correct(connection, page, ticket, step);
          counts.queued += queued;
          counts.missing += page.length - queued;
        }
      } else {
        const sql = `UPDATE ${TABLE} SET queued = true, ticket = $8, held = NULL, step = coalesce($9, step) WHERE ${MATCHES}`;
        counts.queued = await this.changed(connection, sql, [...this.#values(letters, text), ticket, step]);
      }
      const detail = { count: counts.queued, at, ...(corrected ? { corrected } : letters) };
      if (counts.queued > 0) await this.record(connection, "dead-letters replay", text(JSON.stringify(detail)));
      return counts;
    });
  }

  async queued(): Promise<QueuedLetter[]> {
    const columns = `id::text AS id, ticket, step, origin, reason, coalesce(new_payload, payload) AS payload,
      nullif(coalesce(new_key, key), '') AS key, nullif(context, '') AS context, owed, rewound AS aside,
      coalesce(original, CASE WHEN new_payload IS NOT NULL THEN payload END) AS original`;
    const size = `octet_length(payload) + coalesce(octet_length(new_payload), 0) + coalesce(octet_length(original), 0)
      + coalesce(char_length(context), 0)`;
    const sql = paged(columns, "pipeline = $1 AND queued AND shard = $2", size, QUEUE_PAGE);
    const rows = await this.use([], (connection) => connection.query<object>(sql, [this.pipeline, this.shard]));
    this.waiting = rows.length > 0;
    return rows.map(withoutNulls<QueuedLetter>);
  }

  async hold(letters: ReadonlyMap<QueuedLetter, string>): Promise<void> {
    const held = [...letters.keys()];
    await this.use([], (connection, text) =>
      this.joined(connection, () =>
        connection.query(
          `UPDATE ${TABLE} l SET ${UNQUEUED}, held = why FROM (SELECT unnest($2::int8[]) AS id, unnest($3::text[]) AS ticket, unnest($4::text[]) AS why) h
        WHERE pipeline = $1 AND l.id = ANY ($2::int8[]) AND l.id = h.id AND l.ticket = h.ticket AND queued`,
          [this.pipeline, held.map(({ id }) => id), held.map(({ ticket }) => ticket), [...letters.values()].map(text)],
        ),
      ),
    );
  }

  among(origins: readonly string[], steps: readonly string[]): Promise<string[]> {
    return this.use([], async (connection, text) => {
      const sql = `SELECT DISTINCT origin FROM ${TABLE} WHERE pipeline = $1 AND origin = ANY ($2) AND step = ANY ($3) AND context <> '' AND owed IS NULL`;
      const rows = await connection.query<{ origin: string }>(sql, [this.pipeline, origins.map(text), steps.map(text)]);
      return rows.map(({ origin }) => origin);
    });
  }

  standing(ticket: string): Promise<ReplayStanding> {
    const mine = `${TABLE} WHERE ticket = $1`;
    const counts = `SELECT count(*) FILTER (WHERE queued)::float8 AS queued, count(held)::float8 AS held,
      count(*) FILTER (WHERE NOT queued AND held IS NULL)::float8 AS refused FROM ${mine}`;
    const reasons = `SELECT coalesce(held, reason) AS reason, count(*)::float8 AS count FROM ${mine} AND NOT queued
      GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT ${COMMONEST}`;
    return this.use<ReplayStanding>({ queued: 0, held: 0, refused: 0, reasons: [] }, async (connection) => {
      const [row] = await connection.query<Omit<ReplayStanding, "reasons">>(counts, [ticket]);
      return { ...row, reasons: await connection.query<ReplayStanding["reasons"][number]>(reasons, [ticket]) };
    });
  }

  /** Queues the letters of one page of corrections, and gives how many there were. */
  async #correct(connection: C, page: readonly Correction[], ticket: string, step: string | null) {
    const ids = page.map(({ id }) => id);
    const stored = await connection.query<{ id: string; origin: string; ticket: string | null }>(
      `SELECT id::text AS id, origin, ticket FROM ${TABLE} WHERE pipeline = $1 AND id = ANY ($2::int8[])`,
      [this.pipeline, ids],
    );
    const byId = new Map(stored.map((letter) => [letter.id, letter]));
    for (const correction of page) {
      const letter = byId.get(correction.id);
      if (!letter) continue;
      checkCorrection(correction, letter.origin, letter.ticket === ticket);
      letter.ticket = ticket;
    }
    const bytes = (of: "payload" | "key") => page.map((one) => (one[of] ? Buffer.from(one[of]) : null));
    return this.joined(connection, () =>
      this.changed(
        connection,
        `UPDATE ${TABLE} l SET queued = true, ticket = $5, held = NULL, step = coalesce($6, step),
        new_payload = nullif(c.payload, l.payload), new_key = nullif(c.key, l.key)
      FROM (SELECT unnest($2::int8[]) AS id, unnest($3::bytea[]) AS payload, unnest($4::bytea[]) AS key) c
      WHERE pipeline = $1 AND l.id = ANY ($2::int8[]) AND l.id = c.id`,
        [this.pipeline, ids, bytes("payload"), bytes("key"), ticket, step],
      ),
    );
  }

  protected async changed(connection: C, statement: string, values: readonly unknown[]): Promise<number> {
    const sql = `WITH changed AS (${statement} RETURNING 1) SELECT count(*)::float8 AS count FROM changed`;
    return (await connection.query<{ count: number }>(sql, values))[0].count;
  }

  async record(connection: C, command: string, detail: string): Promise<void> {
    const values = [this.pipeline, this.shard, command, detail];
    await connection.query(
      `INSERT INTO onceflow.history (pipeline, shard, command, detail, "at") VALUES ($1, $2, $3, $4, ${this.#dialect.now})`,
      values,
    );
  }

  #values({ ids, after, step, reason, since, before }: LetterFilter, text: Storable): unknown[] {
    const texts = [step === undefined ? null : text(step), text(reason ?? "")];
    return [this.pipeline, ids ?? null, after ?? 0, ...texts, since ?? "-infinity", before ?? "infinity"];
  }
}
