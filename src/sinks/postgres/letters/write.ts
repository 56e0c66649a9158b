import type { Connection } from "../../../clients/postgres/connection.ts";
import { copyRows } from "../../../clients/postgres/copy.ts";
import type { Database } from "../../../clients/postgres/database.ts";
import { asciiOnly } from "../../../clients/postgres/sql.ts";
import { OnceflowError } from "../../../data/errors.ts";
import type { DeadLetter, Decision } from "../../ledger.ts";

const MAX_TEXT = 2000;
const NOTHING = new Uint8Array(0);

export type Storable = (text: string) => string;

/** Escapes what a text column of this database could reject. */
export async function storableIn(database: Database): Promise<Storable> {
  const { encoding } = await database.facts();
  return encoding === "UTF8" ? (text) => text.replaceAll("\0", asciiOnly) : asciiOnly;
}

/** The same for a letter's texts, which are also cut short. */
export async function letterTextIn(database: Database): Promise<Storable> {
  const storable = await storableIn(database);
  return (text) => storable(text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT)}...` : text);
}

/** The table's statistics predate a flood of letters, and a join planned for one row would be quadratic. */
export async function hashJoined<T>(connection: Connection, query: () => Promise<T>): Promise<T> {
  await connection.query("SET LOCAL enable_nestloop = off");
  const result = await query();
  await connection.query("SET LOCAL enable_nestloop TO DEFAULT");
  return result;
}

/** A replayed letter leaves, or stays under its id with its correction and the new reason. */
const SETTLE = `WITH sent AS (SELECT * FROM unnest($2::int8[], $3::text[], $4::text[], $5::text[]) AS sent (id, ticket, step, reason)),
  gone AS (DELETE FROM onceflow.dead_letters l USING sent
    WHERE l.pipeline = $1 AND l.id = ANY ($2) AND l.id = sent.id AND l.queued AND l.ticket = sent.ticket AND sent.step IS NULL RETURNING 1),
  stayed AS (UPDATE onceflow.dead_letters l SET step = sent.step, reason = sent.reason, queued = false,
      original = CASE WHEN new_payload IS NULL THEN original ELSE coalesce(original, payload) END,
      payload = coalesce(new_payload, payload), key = coalesce(new_key, key), new_payload = NULL, new_key = NULL
    FROM sent WHERE l.pipeline = $1 AND l.id = ANY ($2) AND l.id = sent.id AND l.queued AND l.ticket = sent.ticket AND sent.step IS NOT NULL RETURNING 1)
  SELECT ((SELECT count(*) FROM gone) + (SELECT count(*) FROM stayed))::int AS settled`;

const REVIVE = `UPDATE onceflow.dead_letters l SET rewound = false, held = NULL, reason = made.reason
  FROM unnest($2::text[], $3::text[], $4::text[]) WITH ORDINALITY AS made (step, origin, reason, n)
  WHERE l.pipeline = $1 AND l.rewound AND l.origin = ANY ($3) AND l.origin = made.origin AND l.step = made.step RETURNING n::int`;

/** Stores a decision's dead letters, and settles those that it replayed. */
export async function writeLetters(
  connection: Connection,
  pipeline: string,
  text: Storable,
  letters: Iterable<DeadLetter>,
  replayed: NonNullable<Decision["replayed"]>,
): Promise<void> {
  const again = new Map<string | undefined, DeadLetter>();
  const reread: DeadLetter[] = [];
  function* fresh() {
    for (const letter of letters) {
      if (letter.reread) reread.push(letter);
      else if (letter.replayOf === undefined || again.has(letter.replayOf)) yield letter;
      else again.set(letter.replayOf, letter);
    }
  }
  const insert = (some: Iterable<DeadLetter>) =>
    copyRows(
      connection,
      "onceflow.dead_letters (pipeline, step, origin, reason, payload, key, context)",
      some,
      (letter) => [
        pipeline,
        ...[letter.step, letter.origin, letter.reason].map(text),
        letter.payload,
        letter.key ?? NOTHING,
        (letter.reread !== "doubtful" && letter.context) || "",
      ],
    );
  await insert(fresh());
  if (reread.length > 0) {
    const values = (["step", "origin", "reason"] as const).map((of) => reread.map((letter) => text(letter[of])));
    const revived = await hashJoined(connection, () => connection.query<{ n: number }>(REVIVE, [pipeline, ...values]));
    const twins = new Set(revived.map(({ n }) => n - 1));
    await insert(reread.filter((_, index) => !twins.has(index)));
  }
  if (replayed.length === 0) return;
  const texts = (of: "step" | "reason") =>
    replayed.map(({ id }) => again.get(id)).map((letter) => (letter ? text(letter[of]) : null));
  const [{ settled }] = await hashJoined(connection, () =>
    connection.query<{ settled: number }>(SETTLE, [
      pipeline,
      replayed.map(({ id }) => id),
      replayed.map(({ ticket }) => ticket),
      texts("step"),
      texts("reason"),
    ]),
  );
  if (settled === replayed.length) return;
  const message = "A dead letter was discarded or queued anew while it was being replayed, so that replay is dropped.";
  throw new OnceflowError("passing", "LETTERS_CHANGED", message);
}
