import type { Decision } from "../ledger.ts";
import { lettersChanged, shortened, sortLetters } from "../letters.ts";
import { type LetterWork, SqlLetters, TABLE } from "../sql/letter-store.ts";
import type { Connection } from "./connection.ts";
import type { Database } from "./database.ts";

const COLUMNS = "pipeline, shard, step, origin, reason, payload, key, context, original, ticket";

/** `$2` to `$5` list the replayed letters. One that was not refused again has no step. */
const SENT = `(SELECT unnest($2::int8[]) AS id, unnest($3) AS ticket, unnest($4) AS step, unnest($5) AS reason) sent
  WHERE l.pipeline = $1 AND l.id = sent.id AND l.ticket = sent.ticket AND l.queued`;
const GONE = `DELETE FROM ${TABLE} l USING ${SENT} AND sent.step IS NULL`;
const STAYED = `UPDATE ${TABLE} l SET step = sent.step, reason = sent.reason, queued = false,
    original = CASE WHEN new_payload IS NULL THEN original ELSE coalesce(original, payload) END,
    payload = coalesce(new_payload, payload), key = coalesce(new_key, key), new_payload = NULL, new_key = NULL
  FROM ${SENT} AND sent.step IS NOT NULL`;

/** One pipeline's rows of `onceflow.dead_letters`. */
export class DuckDbLetters extends SqlLetters<Connection> {
  readonly #database: Database;

  constructor(database: Database, key: readonly [string, number]) {
    super(key, {
      at: `strftime("at", '%Y-%m-%dT%H:%M:%S.%fZ')`,
      now: "now()",
      cut: (bytes) => `payload[:${bytes}]`,
    });
    this.#database = database;
  }

  /** Stores a decision's dead letters, and settles those that it replayed. */
  async write(connection: Connection, decision: Decision): Promise<void> {
    const { replayed = [] } = decision;
    const { fresh, again } = sortLetters(decision);
    const letters = fresh[Symbol.iterator]();
    let next = letters.next();
    // The appender cannot fill a column from a sequence, so letters go through a temporary table.
    if (!next.done) {
      await connection.query(`CREATE TEMP TABLE onceflow_letters AS SELECT ${COLUMNS} FROM ${TABLE} LIMIT 0`);
      await connection.appendRows("temp", "onceflow_letters", (add) => {
        for (; !next.done; next = letters.next()) {
          const { step, origin, reason, payload, key, context, original, ticket } = next.value;
          add([
            this.pipeline,
            this.shard,
            ...[step, origin, reason].map(shortened),
            payload,
            key,
            context,
            original,
            ticket,
          ]);
        }
      });
      await connection.query(`INSERT INTO ${TABLE} (${COLUMNS}) FROM temp.main.onceflow_letters`);
    }
    if (replayed.length === 0) return;
    const texts = (["step", "reason"] as const).map((of) =>
      replayed.map(({ id }) => again.get(id)).map((letter) => letter && shortened(letter[of])),
    );
    const values = [this.pipeline, replayed.map(({ id }) => id), replayed.map(({ ticket }) => ticket), ...texts];
    const settled = (await this.changed(connection, GONE, values)) + (await this.changed(connection, STAYED, values));
    if (settled !== replayed.length) throw lettersChanged();
  }

  protected use<T>(none: T, work: LetterWork<Connection, T>): Promise<T> {
    return this.#database.own(none, (connection) => work(connection, shortened));
  }
}
