import { setTimeout as sleep } from "node:timers/promises";
import type { Connection } from "../../clients/postgres/connection.ts";
import type { Database } from "../../clients/postgres/database.ts";
import { literal } from "../../clients/postgres/sql.ts";
import { OnceflowError } from "../../data/errors.ts";
import type { SourceContext } from "../source.ts";
import { copyOf, HEADER_BYTES, piecesOf, skip } from "./frames.ts";
import { badSource, columnNamed, READING, referenceTo, relationOf, relationToRead } from "./relation.ts";
import { selectOf } from "./select.ts";
import type { Extract, Move, Position, Reading } from "./session.ts";

/** In milliseconds. */
const POLL_EVERY = 1000;
/** A pass whose rows are not taken for this long, as in a pause, ends, so that its table is not left locked. */
export const LONGEST_HOLD = 30_000;

/** A unique index on some of the key's columns proves it, if it compares as they do and no child table lies outside it. */
const PROOF = `SELECT c.oid || '/' || relfilenode AS file, (relkind = 'p' OR NOT relhassubclass)
    AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = ANY ($2) AND NOT attnotnull)
    AND EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL
      AND NOT EXISTS (SELECT FROM generate_series(0, indnkeyatts - 1) i WHERE NOT EXISTS (
        SELECT FROM pg_attribute, pg_opclass o WHERE attrelid = c.oid AND attnum = indkey[i] AND attname = ANY ($2)
          AND attcollation = indcollation[i] AND o.oid = indclass[i] AND opcdefault))) AS proven
  FROM pg_class c WHERE c.oid = $1::regclass`;

async function orderOf(connection: Connection, { input }: Extract, find = relationOf) {
  const relation = await find(connection, input);
  const { from, table, label } = relation;
  const columns = (input.key ?? []).map((name) => columnNamed(relation, name));
  const names = columns.map(({ name }) => name);
  const keys = columns.map(referenceTo);
  const traits = columns.map(({ type, collatable }, i) => {
    const none = `(SELECT ${keys[i]} FROM ${from} LIMIT 0)`;
    // A wider integer keeps its order.
    const kind = /^int\d$/.test(type) ? "'integer'" : `pg_typeof(${none})`;
    return `concat_ws(' ', ${literal(names[i])}, ${kind}${collatable ? `, pg_collation_for(${none})` : ""})`;
  });
  const [{ basis }] = await connection.query<{ basis: string }>(`SELECT concat_ws(', ', ${traits}) AS basis`);
  const [facts] = table ? await connection.query<{ file: string; proven: boolean }>(PROOF, [table, names]) : [];
  /** The literals have no type, so they take that of their column, and its collation. */
  const compared = (sign: string, { key }: Position) => (key ? `(${keys}) ${sign} (${key.map(literal)})` : "true");
  const exists = async (rest: string) => (await connection.query(`SELECT FROM ${from} ${rest} LIMIT 1`)).length > 0;

  /** Reading on from a key would skip its twins, and the rows whose key is null. */
  async function requireUnique(position: Position): Promise<void> {
    if (facts?.proven) return;
    const unfit = (what: string) =>
      badSource(`The key (${names.join(", ")}) of ${label} ${what}. Name another, or none to read one snapshot.`);
    if (await exists(`WHERE num_nulls(${keys}) > 0`)) throw unfit("is null in a row");
    if (await exists(`WHERE ${compared(">=", position)} GROUP BY ${keys} HAVING count(*) > 1`))
      throw unfit("is the same in two rows");
  }

  async function misfit(position: Position): ReturnType<Reading["misfit"]> {
    if (position.basis === undefined) return undefined;
    if (!position.key || position.basis !== basis) {
      const before = position.key ? `by the key (${position.basis})` : "with no key";
      return { code: "SOURCE_KEY_CHANGED", what: `The rows of ${label} were read ${before}, and now by (${basis}).` };
    }
    // VACUUM FULL and a restore make a new file too, but keep the rows.
    if (position.file === facts?.file || (await exists(`WHERE ${compared("=", position)}`))) return undefined;
    return { code: "SOURCE_REPLACED", what: `${label} was truncated or made anew, and lacks the last row read.` };
  }
  return { relation, keys, basis, file: facts?.file, compared, requireUnique, misfit };
}

/** Reads in the order of the key. Each pass is one COPY, and so one snapshot, of the rows after the last. */
export function keyedReading(extract: Extract, database: Database, { until, signal }: SourceContext): Reading {
  const finite = until !== "follow";

  async function* pass(from: Position): AsyncGenerator<Move, { readonly whole: boolean; readonly position: Position }> {
    const connection = await database.begin(READING);
    const { relation, keys, basis, file, compared, requireUnique, misfit } = await orderOf(
      connection,
      extract,
      relationToRead,
    );
    const conflict = await misfit(from);
    if (conflict) throw new OnceflowError("passing", conflict.code, conflict.what);
    await requireUnique(from);
    const texts = keys.map((key) => `${key}::text`);
    const select = selectOf(relation, extract.schema, extract.all, texts);
    const chunks = connection.copyOut(copyOf(`${select} WHERE ${compared(">", from)} ORDER BY ${keys}`));
    let [position, whole] = [from, true];
    const letGo = () => {
      whole = false;
      database.abandon(connection);
    };
    for await (const { piece, key } of piecesOf(await skip(chunks, HEADER_BYTES), chunks, from.rows)) {
      position = { rows: position.rows + piece.detail.ends.length, basis, key, ...(file && { file }) };
      const timer = setTimeout(letGo, LONGEST_HOLD).unref();
      try {
        yield { piece, position };
      } finally {
        clearTimeout(timer);
      }
      if (!whole) break;
    }
    if (whole) await database.commit(connection);
    return { whole, position };
  }

  return {
    finite,
    misfit: (from) =>
      database.transaction(async (connection) => (await orderOf(connection, extract)).misfit(from), READING),
    async *read(from) {
      for (let position = from; ; ) {
        const ended = yield* pass(position);
        position = ended.position;
        if (!ended.whole) continue;
        yield undefined;
        if (finite) return;
        await sleep(POLL_EVERY, undefined, { signal }).catch(() => signal.throwIfAborted());
      }
    },
  };
}
