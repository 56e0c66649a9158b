import type { Connection } from "../../../clients/postgres/connection.ts";
import type { Database } from "../../../clients/postgres/database.ts";
import type { Decision, Erasure, SetAside } from "../../ledger.ts";
import { type LetterWork, SqlLetters, TABLE, UNQUEUED } from "../../sql/letter-store.ts";
import { BRIEF, isInstalled } from "../schema.ts";
import { hashJoined, letterTextIn, writeLetters } from "./write.ts";

/** One pipeline's rows of `onceflow.dead_letters`. */
export class PostgresLetters extends SqlLetters<Connection> {
  readonly #database: Database;

  constructor(database: Database, key: readonly [string, number]) {
    super(key, {
      at: `to_char(at, 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')`,
      now: "clock_timestamp()",
      cut: (bytes) => `substring(payload FOR ${bytes})`,
    });
    this.#database = database;
  }

  async write(connection: Connection, decision: Decision): Promise<void> {
    if (await writeLetters(connection, [this.pipeline, this.shard], await letterTextIn(this.#database), decision))
      this.waiting = true;
  }

  override async retire(connection: Connection): Promise<void> {
    await super.retire(connection);
    await connection.query("DELETE FROM onceflow.corrections WHERE pipeline = $1", [this.pipeline]);
  }

  /** A correction that was only queued becomes the letter's payload, and one that was replayed a letter. */
  async setAside(connection: Connection, { letters, corrections }: Erasure): Promise<void> {
    const aside = "unnest($2::int8[], $3::text[], $4::text[]) AS aside (id, owed, again)";
    const ours = "l.pipeline = $1 AND l.id = ANY ($2) AND l.id = aside.id";
    const run = (sql: string, some: readonly SetAside[]) => {
      const values = (["id", "owed", "again"] as const).map((of) => some.map((one) => one[of] ?? null));
      return hashJoined(connection, () => connection.query(sql, [this.pipeline, ...values]));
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

  protected override joined<T>(connection: Connection, query: () => Promise<T>): Promise<T> {
    return hashJoined(connection, query);
  }

  protected async use<T>(none: T, work: LetterWork<Connection, T>): Promise<T> {
    const text = await letterTextIn(this.#database);
    return this.#database.transaction(
      async (connection) => ((await isInstalled(connection)) ? work(connection, text) : none),
      { setup: BRIEF },
    );
  }
}
