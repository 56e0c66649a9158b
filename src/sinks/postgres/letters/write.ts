import type { Connection } from "../../../clients/postgres/connection.ts";
import { copyRows } from "../../../clients/postgres/copy.ts";
import type { Database } from "../../../clients/postgres/database.ts";
import { asciiOnly } from "../../../clients/postgres/sql.ts";
import type { DeadLetter, Decision } from "../../ledger.ts";
import { lettersChanged, shortened, sortLetters, type Ticketed } from "../../letters.ts";
import type { Storable } from "../../sql/letter-store.ts";

const NOTHING = new Uint8Array(0);

/** Escapes what a text column of this database could reject. */
export async function storableIn(database: Database): Promise<Storable> {
  const { encoding } = await database.facts();
  return encoding === "UTF8" ? (text) => text.replaceAll("\0", asciiOnly) : asciiOnly;
}

/** The same for a letter's texts, which are also cut short. */
export async function letterTextIn(database: Database): Promise<Storable> {
  const storable = await storableIn(database);
  return (text) => storable(shortened(text));
}

/** The table's statistics predate a flood of letters, and a join planned for one row would be quadratic. */
export async function hashJoined<T>(connection: Connection, query: () => Promise<T>): Promise<T> {
  await connection.query("SET LOCAL enable_nestloop = off");
  const result = await query();
  await connection.query("SET LOCAL enable_nestloop TO DEFAULT");
  return result;
}

/**
 * A replayed letter leaves, or stays under its id with its correction and the new reason. `correction` is `refused`
 * until that has got past its step, when it is kept for rewinds, and `applied` from then on. A rewind makes one that
 * was kept a letter again, as `returned`, and that is queued when its record is refused.
 */
const SETTLE = `WITH sent AS (SELECT * FROM unnest($2::int8[], $3::text[], $4::text[], $5::text[], $6::text[])
    AS sent (id, ticket, step, reason, owed)),
  found AS (SELECT sent.*, sent.step IS DISTINCT FROM l.step AS passed,
      (new_payload IS NOT NULL OR new_key IS NOT NULL OR correction <> 'applied') AS corrects
    FROM onceflow.dead_letters l JOIN sent USING (id, ticket) WHERE l.pipeline = $1 AND l.id = ANY ($2) AND l.queued FOR UPDATE OF l),
  kept AS (INSERT INTO onceflow.corrections (pipeline, step, origin, reason, payload, key, context, original)
    SELECT $1, l.step, origin, l.reason, coalesce(new_payload, l.payload), coalesce(new_key, key), l.context, coalesce(original, l.payload)
    FROM onceflow.dead_letters l JOIN found USING (id) WHERE $7 AND l.pipeline = $1 AND l.id = ANY ($2) AND passed AND corrects),
  gone AS (DELETE FROM onceflow.dead_letters l USING found
    WHERE l.pipeline = $1 AND l.id = ANY ($2) AND l.id = found.id AND found.step IS NULL),
  stayed AS (UPDATE onceflow.dead_letters l SET step = found.step, reason = found.reason, queued = false, owed = found.owed,
      correction = CASE WHEN corrects IS NOT TRUE THEN correction WHEN passed THEN 'applied'
        ELSE coalesce(nullif(correction, 'applied'), 'refused') END,
      original = CASE WHEN new_payload IS NULL THEN original ELSE coalesce(original, payload) END,
      payload = coalesce(new_payload, payload), key = coalesce(new_key, key), new_payload = NULL, new_key = NULL
    FROM found WHERE l.pipeline = $1 AND l.id = ANY ($2) AND l.id = found.id AND found.step IS NOT NULL)
  SELECT count(*)::int AS settled FROM found`;

/** One refusal brings back one letter, or its rows would be owed twice. */
const REVIVE = `WITH twins AS (SELECT DISTINCT ON (n) n, id, made.reason
    FROM onceflow.dead_letters l JOIN unnest($2::text[], $3::text[], $4::text[]) WITH ORDINALITY AS made (step, origin, reason, n)
      USING (origin, step)
    WHERE l.pipeline = $1 AND l.rewound AND l.origin = ANY ($3) AND NOT starts_with(context, '{"row":')
    ORDER BY n, correction IS NULL, id DESC)
  UPDATE onceflow.dead_letters l SET rewound = false, held = NULL, reason = twins.reason, owed = owed_again,
    queued = queued OR correction IS NOT DISTINCT FROM 'returned', ticket = coalesce(ticket, 'rewind')
  FROM twins WHERE l.pipeline = $1 AND l.rewound AND l.origin = ANY ($3) AND l.id = twins.id RETURNING n::int, queued`;

/** Stores a decision's dead letters, and settles those that it replayed. Tells whether that has queued any. */
export async function writeLetters(
  connection: Connection,
  [pipeline, shard]: readonly [string, number],
  text: Storable,
  decision: Decision,
): Promise<boolean> {
  const { replayed = [], entry } = decision;
  const { fresh, again, reread } = sortLetters(decision);
  const insert = (some: Iterable<Ticketed>) =>
    copyRows(
      connection,
      "onceflow.dead_letters (pipeline, shard, step, origin, reason, payload, key, context, original, owed, ticket)",
      some,
      (letter) => [
        pipeline,
        shard,
        ...[letter.step, letter.origin, letter.reason].map(text),
        letter.payload,
        letter.key ?? NOTHING,
        letter.context ?? "",
        letter.original ?? null,
        letter.owed ?? null,
        letter.ticket ?? null,
      ],
    );
  await insert(fresh);
  let revived: { n: number; queued: boolean }[] = [];
  if (reread.length > 0) {
    const values = (["step", "origin", "reason"] as const).map((of) => reread.map((letter) => text(letter[of])));
    revived = await hashJoined(connection, () => connection.query(REVIVE, [pipeline, ...values]));
    const twins = new Set(revived.map(({ n }) => n - 1));
    await insert(reread.filter((_, index) => !twins.has(index)));
  }
  const queued = revived.some((letter) => letter.queued);
  if (replayed.length === 0) return queued;
  const each = (of: (letter: DeadLetter) => unknown) =>
    replayed.map(({ id }) => again.get(id)).map((letter) => (letter && of(letter)) ?? null);
  const [{ settled }] = await hashJoined(connection, () =>
    connection.query<{ settled: number }>(SETTLE, [
      pipeline,
      replayed.map(({ id }) => id),
      replayed.map(({ ticket }) => ticket),
      each(({ step }) => text(step)),
      each(({ reason }) => text(reason)),
      each(({ owed }) => owed),
      !!entry.past,
    ]),
  );
  if (settled === replayed.length) return queued;
  throw lettersChanged();
}
