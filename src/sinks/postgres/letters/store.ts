import type { Connection } from "../../../clients/postgres/connection.ts";
import type { Database } from "../../../clients/postgres/database.ts";
import type {
  Correction,
  Decision,
  Erasure,
  LetterFilter,
  LetterStore,
  QueuedLetter,
  ReplayRequest,
  ReplayStanding,
  SetAside,
  StoredLetter,
} from "../../ledger.ts";
import { COMMONEST, checkCorrection, PAGE_BYTES, pagesOf, QUEUE_PAGE } from "../../letters.ts";
import { BRIEF, isInstalled } from "../schema.ts";
import { hashJoined, letterTextIn, type Storable, writeLetters } from "./write.ts";

const TABLE = "onceflow.dead_letters";
/** `$1` is the pipeline, and `$2` the shard. A letter is replayed by the shard that refused it. */
export const ANY_QUEUED = `EXISTS (SELECT FROM ${TABLE} WHERE pipeline = $1 AND queued AND shard = $2)`;

const MATCHES = `pipeline = $1 AND ($2::int8[] IS NULL OR id = ANY ($2)) AND id > $3 AND ($4::text IS NULL OR step = $4)
  AND strpos(reason, $5) > 0 AND at >= $6 AND at < $7`;
const UNQUEUED = "queued = false, new_payload = NULL, new_key = NULL";

/** The first letters that meet a condition, up to a count and to about `PAGE_BYTES` of `size`. */
const paged = (columns: string, condition: string, size: string, limit: number) =>
  `SELECT ${columns} FROM ${TABLE} l WHERE pipeline = $1 AND id = ANY (ARRAY (
    SELECT id FROM (SELECT id, sum(size) OVER (ORDER BY id) - size AS before FROM (
      SELECT id, ${size} AS size FROM ${TABLE} WHERE ${condition} ORDER BY id LIMIT ${limit}) first) sized
    WHERE before < ${PAGE_BYTES})) ORDER BY l.id`;

export const withoutNulls = <T>(row: object) =>
  Object.fromEntries(Object.entries(row).filter(([, v]) => v !== null)) as T;

/** One pipeline's rows of `onceflow.dead_letters`. An empty `key` or `context` is none. */
export class PostgresLetters implements LetterStore {
  waiting = false;
  readonly #database: Database;
  readonly #pipeline: string;
  readonly #shard: number;

  constructor(database: Database, [pipeline, shard]: readonly [string, number]) {
    this.#database = database;
    this.#pipeline = pipeline;
    this.#shard = shard;
  }

  async write(connection: Connection, decision: Decision): Promise<void> {
    if (await writeLetters(connection, [this.#pipeline, this.#shard], await letterTextIn(this.#database), decision))
      this.waiting = true;
  }

  /** Their records will be read again, so these letters must never be replayed. */
  async retire(connection: Connection): Promise<void> {
    const sql = `UPDATE ${TABLE} SET context = '', shard = 0, rewound = false, ticket = NULL, ${UNQUEUED} WHERE pipeline = $1 AND (queued OR context <> '')`;
    await connection.query(sql, [this.#pipeline]);
    await connection.query("DELETE FROM onceflow.corrections WHERE pipeline = $1", [this.#pipeline]);
  }

  /** A correction that was only queued becomes the letter's payload, and one that was replayed a letter. */
  async setAside(connection: Connection, { letters, corrections }: Erasure): Promise<void> {
    const aside = "unnest($2::int8[], $3::text[], $4::text[]) AS aside (id, owed, again)";
    const ours = "l.pipeline = $1 AND l.id = ANY ($2) AND l.id = aside.id";
    const run = (sql: string, some: readonly SetAside[]) => {
      const values = (["id", "owed", "again"] as const).map((of) => some.map((one) => one[of] ?? null));
      return hashJoined(connection, () => connection.query(sql, [this.#pipeline, ...values]));
    };
    await run(
      `UPDATE ${TABLE} l SET rewound = true, owed = aside.owed, owed_again = again, ${UNQUEUED},
        ticket = NULL, payload = coalesce(new_payload, payload), key = coalesce(new_key, key),
        original = coalesce(original, CASE WHEN new_payload IS NOT NULL THEN payload END),
        correction = CASE WHEN new_payload IS NULL AND new_key IS NULL OR correction = 'returned' THEN correction ELSE 'refused' END
      FROM ${aside} WHERE ${ours}`,
      letters,
    );
    const columns = "pipeline, step, origin, reason, payload, key, context, original";
    await run(
      `WITH back AS (DELETE FROM onceflow.corrections l USING ${aside} WHERE ${ours} RETURNING l.*, owed, again)
      INSERT INTO ${TABLE} (${columns}, owed, owed_again, rewound, correction)
      SELECT ${columns}, owed, again, true, 'returned' FROM back ORDER BY id`,
      corrections,
    );
  }

  count(filter: LetterFilter): Promise<number> {
    return this.#use(0, async (connection, text) => {
      const sql = `SELECT count(*)::float8 FROM ${TABLE} WHERE ${MATCHES}`;
      return (await connection.query<{ count: number }>(sql, this.#values(filter, text)))[0].count;
    });
  }

  page(filter: LetterFilter, limit: number, cut?: number): Promise<StoredLetter[]> {
    const bytes = cut === undefined ? "payload, original" : `substring(payload FOR ${cut}) AS payload`;
    const columns = `id::text, step, origin, reason, ${bytes}, nullif(key, '') AS key,
      CASE WHEN NOT rewound THEN nullif(context, '') END AS context,
      to_char(at, 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') AS at, queued, held`;
    const size = `${cut ?? "length(payload) + coalesce(length(original), 0)"} + coalesce(length(key), 0)`;
    return this.#use([], async (connection, text) =>
      (await connection.query<object>(paged(columns, MATCHES, size, limit), this.#values(filter, text))).map(
        withoutNulls<StoredLetter>,
      ),
    );
  }

  discard(filter: LetterFilter): Promise<number> {
    return this.#use(0, async (connection, text) => {
      const count = await this.#changed(
        connection,
        `DELETE FROM ${TABLE} WHERE ${MATCHES}`,
        this.#values(filter, text),
      );
      if (count > 0) await this.#record(connection, "discard", text(JSON.stringify({ count, ...filter })));
      return count;
    });
  }

  queue({ ticket, letters, at }: ReplayRequest): ReturnType<LetterStore["queue"]> {
    return this.#use({ queued: 0, missing: 0 }, async (connection, text) => {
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
        counts.queued = await this.#changed(connection, sql, [...this.#values(letters, text), ticket, step]);
      }
      const detail = { count: counts.queued, at, ...(corrected ? { corrected } : letters) };
      if (counts.queued > 0) await this.#record(connection, "replay", text(JSON.stringify(detail)));
      return counts;
    });
  }

  async queued(): Promise<QueuedLetter[]> {
    const columns = `id::text, ticket, step, origin, reason, coalesce(new_payload, payload) AS payload,
      nullif(coalesce(new_key, key), '') AS key, nullif(context, '') AS context, owed, rewound AS aside,
      coalesce(original, CASE WHEN new_payload IS NOT NULL THEN payload END) AS original`;
    const size = `length(payload) + coalesce(length(new_payload), 0) + coalesce(length(original), 0)
      + coalesce(octet_length(context), 0)`;
    const sql = paged(columns, "pipeline = $1 AND queued AND shard = $2", size, QUEUE_PAGE);
    const rows = await this.#use([], (connection) => connection.query<object>(sql, [this.#pipeline, this.#shard]));
    this.waiting = rows.length > 0;
    return rows.map(withoutNulls<QueuedLetter>);
  }

  async hold(letters: ReadonlyMap<QueuedLetter, string>): Promise<void> {
    const held = [...letters.keys()];
    await this.#use([], (connection, text) =>
      hashJoined(connection, () =>
        connection.query(
          `UPDATE ${TABLE} l SET ${UNQUEUED}, held = why FROM unnest($2::int8[], $3::text[], $4::text[]) AS h (id, ticket, why)
        WHERE pipeline = $1 AND l.id = ANY ($2) AND l.id = h.id AND l.ticket = h.ticket AND queued`,
          [this.#pipeline, held.map(({ id }) => id), held.map(({ ticket }) => ticket), [...letters.values()].map(text)],
        ),
      ),
    );
  }

  among(origins: readonly string[], steps: readonly string[]): Promise<string[]> {
    return this.#use([], async (connection, text) => {
      const sql = `SELECT DISTINCT origin FROM ${TABLE} WHERE pipeline = $1 AND origin = ANY ($2) AND step = ANY ($3) AND context <> '' AND owed IS NULL`;
      const rows = await connection.query<{ origin: string }>(sql, [
        this.#pipeline,
        origins.map(text),
        steps.map(text),
      ]);
      return rows.map(({ origin }) => origin);
    });
  }

  async standing(ticket: string): Promise<ReplayStanding> {
    const sql = `WITH mine AS (SELECT queued, held, reason FROM ${TABLE} WHERE ticket = $1)
      SELECT count(*) FILTER (WHERE queued)::float8 AS queued, count(held)::float8 AS held,
        count(*) FILTER (WHERE NOT queued AND held IS NULL)::float8 AS refused,
        (SELECT coalesce(json_agg(top), '[]')::text FROM (SELECT coalesce(held, reason) AS reason, count(*) FROM mine
          WHERE NOT queued GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT ${COMMONEST}) top) AS reasons FROM mine`;
    const [row] = await this.#database.transaction((connection) =>
      connection.query<Omit<ReplayStanding, "reasons"> & { reasons: string }>(sql, [ticket]),
    );
    return { ...row, reasons: JSON.parse(row.reasons) };
  }

  /** Queues the letters of one page of corrections, and gives how many there were. */
  async #correct(connection: Connection, page: readonly Correction[], ticket: string, step: string | null) {
    const ids = page.map(({ id }) => id);
    const stored = await connection.query<{ id: string; origin: string; ticket: string | null }>(
      `SELECT id::text, origin, ticket FROM ${TABLE} WHERE pipeline = $1 AND id = ANY ($2::int8[])`,
      [this.#pipeline, ids],
    );
    const byId = new Map(stored.map((letter) => [letter.id, letter]));
    for (const correction of page) {
      const letter = byId.get(correction.id);
      if (!letter) continue;
      checkCorrection(correction, letter.origin, letter.ticket === ticket);
      letter.ticket = ticket;
    }
    const bytes = (of: "payload" | "key") => page.map((one) => (one[of] ? Buffer.from(one[of]) : null));
    return hashJoined(connection, () =>
      this.#changed(
        connection,
        `UPDATE ${TABLE} l SET queued = true, ticket = $5, held = NULL, step = coalesce($6, step),
        new_payload = nullif(c.payload, l.payload), new_key = nullif(c.key, l.key)
      FROM unnest($2::int8[], $3::bytea[], $4::bytea[]) AS c (id, payload, key) WHERE pipeline = $1 AND l.id = ANY ($2) AND l.id = c.id`,
        [this.#pipeline, ids, bytes("payload"), bytes("key"), ticket, step],
      ),
    );
  }

  async #changed(connection: Connection, statement: string, values: readonly unknown[]): Promise<number> {
    const sql = `WITH changed AS (${statement} RETURNING 1) SELECT count(*)::float8 FROM changed`;
    return (await connection.query<{ count: number }>(sql, values))[0].count;
  }

  async #record(connection: Connection, command: string, detail: string): Promise<void> {
    const values = [this.#pipeline, this.#shard, `dead-letters ${command}`, detail];
    await connection.query("INSERT INTO onceflow.history VALUES ($1, $2, $3, $4)", values);
  }

  #values({ ids, after, step, reason, since, before }: LetterFilter, text: Storable): unknown[] {
    const texts = [step === undefined ? null : text(step), text(reason ?? "")];
    return [this.#pipeline, ids ?? null, after ?? 0, ...texts, since ?? "-infinity", before ?? "infinity"];
  }

  /** One transaction, or `none` in a database that holds nothing of Onceflow's. */
  async #use<T>(none: T, work: (connection: Connection, text: Storable) => Promise<T>): Promise<T> {
    const text = await letterTextIn(this.#database);
    return this.#database.transaction(
      async (connection) => ((await isInstalled(connection)) ? work(connection, text) : none),
      { setup: BRIEF },
    );
  }
}
