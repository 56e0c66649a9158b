import { randomUUID } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { keptRows } from "../../src/checkpoint/destination.ts";
import { CHANGE, DELETE, TRUNCATE, UPSERT } from "../../src/data/change.ts";
import { batchOf } from "../../src/data/values.ts";
import type { Connection } from "../../src/sinks/duckdb/connection.ts";
import { withDatabase } from "../../src/sinks/duckdb/database.ts";
import { type DuckDbTableOptions, duckdb } from "../../src/sinks/duckdb/duckdb.ts";
import { isBadData } from "../../src/sinks/duckdb/errors.ts";
import { DuckFile, NEVER } from "./file.ts";

const RUNS = Number(process.env.UPSERT_RUNS ?? 2);
const SEED = Number(process.env.UPSERT_SEED ?? 20270104);

const loose = (name: string, kind: "int32" | "string") => ({ name, type: { kind }, nullable: true, optional: true });
const FIELDS = [loose("k", "string"), loose("a", "int32"), loose("b", "string"), loose("v", "int32")];

const PLAIN = "CREATE TABLE t (k text PRIMARY KEY, a int, b text, v int";
const PARENTS = "CREATE TABLE p (a int PRIMARY KEY); INSERT INTO p VALUES (0), (1), (2), (4)";
const CHECKED = "a int NOT NULL CHECK (a <> 3), b text NOT NULL DEFAULT 'd', v int, CHECK (v + a <> 6))";
const APPEND = { mode: "append" } as const;

const TABLES: Record<string, readonly [sql: string, options?: DuckDbTableOptions]> = {
  "no rule but its key": [`${PLAIN})`],
  "checks, defaults and NOT NULL": [`CREATE TABLE t (k text PRIMARY KEY, ${CHECKED}`],
  "a second unique index": [`${PLAIN}, UNIQUE (a, b), CHECK (v <> 2))`],
  "an enum, a generated column and an index of an expression": [
    "CREATE TABLE t (k text PRIMARY KEY, a int, b enum ('x', 'y'), v int, g int AS ((a * 70)::utinyint)); CREATE UNIQUE INDEX i ON t ((a + v))",
  ],
  "a parent and a child": [
    `${PARENTS}; ${PLAIN}, FOREIGN KEY (a) REFERENCES p (a)); INSERT INTO t (k) VALUES ('x');
    CREATE TABLE c (k text REFERENCES t (k)); INSERT INTO c VALUES ('x')`,
  ],
  collations: [
    "CREATE TABLE t (k text COLLATE nocase PRIMARY KEY, a int, b text COLLATE nocase CHECK (b <> 'x'), v int)",
  ],
  "a version": [`${PLAIN}, CHECK (a <> 3))`, { version: "v" }],
  "soft deletes": [`${PLAIN}, gone boolean, CHECK (a <> 3), CHECK (NOT gone OR a <> 1))`, { softDelete: "gone" }],
  "a version and soft deletes": [`${PLAIN}, gone boolean)`, { version: "v", softDelete: "gone" }],
  "appends, checks and defaults": [`CREATE TABLE t (k text, ${CHECKED}`, APPEND],
  "appends, three unique indexes and a parent": [
    `${PARENTS}; CREATE TABLE t (k text, a int REFERENCES p (a), b text, v int, UNIQUE (k, a), UNIQUE (a, v), UNIQUE (b, v))`,
    APPEND,
  ],
  "appends and a foreign key to itself": [
    "CREATE TABLE t (k text PRIMARY KEY, a int, b text REFERENCES t (k), v int)",
    APPEND,
  ],
  "appends and a trigger that fails": [
    `CREATE TABLE t (k text, a int, b text, v int); CREATE TABLE log (n int CHECK (n <> 7));
    CREATE TRIGGER counted AFTER INSERT ON t FOR EACH STATEMENT INSERT INTO log SELECT sum(a) FROM t`,
    APPEND,
  ],
};

type Change = { $change: number; k?: string | null; a?: number | null; b?: string | null; v?: number | null };

const maybe = <T>(...values: T[]) => fc.constantFrom(...values, ...values, null, undefined);
const change = fc.record({
  $change: fc.integer({ min: 0, max: 30 }).map((n) => (n === 30 ? TRUNCATE : n > 22 ? DELETE : UPSERT)),
  k: maybe("x", "X", "y", "z"),
  a: maybe(0, 1, 2, 3, 4),
  b: maybe("x", "X", "y"),
  v: maybe(1, 2, 3, 4),
});
const checkpoints = fc.array(fc.array(change, { minLength: 8, maxLength: 16 }), { minLength: 2, maxLength: 2 });

/** Applies one change by plain statements, as the manual describes it. Throws if it is refused. */
async function applyOne(
  db: Connection,
  options: DuckDbTableOptions,
  deleted: Map<unknown, number>,
  { $change, ...row }: Change,
) {
  const { mode, version, softDelete } = options;
  const spell = (value: unknown) => (typeof value === "string" ? `'${value}'` : String(value));
  const given = Object.entries({ ...row, ...(softDelete && { gone: false }) }).filter(
    ([, value]) => value !== undefined,
  );
  const values =
    given.length > 0
      ? `(${given.map(([name]) => name)}) VALUES (${given.map(([, value]) => spell(value))})`
      : "DEFAULT VALUES";
  if (mode === "append") return void (await db.query(`INSERT INTO t ${values}`));
  if ($change === TRUNCATE) return db.query("DELETE FROM t").then(() => deleted.clear());
  if (!row.k || (version && $change === UPSERT && !row.v)) throw new RangeError();
  if ($change === UPSERT) await db.query(`SELECT cast_to_type(${spell(row.b ?? null)}, (SELECT any_value(b) FROM t))`);
  const mine = `WHERE encode(k) = '${row.k}'`;
  const [stored] = await db.query<Omit<Change, "$change">>(`SELECT * FROM t ${mine}`);
  const known = Math.max(stored?.v ?? 0, deleted.get(row.k) ?? 0);
  if (version && row.v && row.v < known) return;
  if ($change === DELETE) {
    await db.query(softDelete ? `UPDATE t SET gone = true ${mine}` : `DELETE FROM t ${mine}`);
    return void deleted.set(row.k, row.v ?? known);
  }
  if (!stored) return void (await db.query(`INSERT INTO t ${values}`));
  const changed = given.filter(([name, value]) => value !== stored[name]);
  if (changed.length > 0)
    await db.query(`UPDATE t SET ${changed.map(([name, value]) => `${name} = ${spell(value)}`)} ${mine}`);
}

test.each(Object.entries(TABLES))("a checkpoint equals its records one by one, with %s", async (_, [sql, given]) => {
  const options: DuckDbTableOptions = { mode: "upsert", ...given };
  const schema = options.mode === "upsert" ? [...FIELDS, CHANGE] : FIELDS;
  const contents = "SELECT COLUMNS(*)::text FROM t ORDER BY encode(k), a, encode(b::text), v";
  const property = fc.asyncProperty(checkpoints, async (batches) => {
    const [ours, model] = [new DuckFile(), new DuckFile()];
    const { sink } = duckdb(ours.path).table("t", options);
    const input = { name: "t", options, schema };
    await ours.query(sql);
    const session = await sink.connect({ pipeline: "p", shard: 0, inputs: [input], signal: NEVER, notice() {} });
    const encode = await sink.encoder(input, (await session.open("follower")).recipes[0]);
    await withDatabase(model.path, NEVER, async (database) => {
      const db = await database.connect();
      await db.query(sql);
      const deleted = new Map<unknown, number>();
      let parent: string | undefined;
      for (const changes of batches) {
        const expected: number[] = [];
        for (const [i, one] of changes.entries()) {
          await applyOne(db, options, deleted, one).catch((error) =>
            isBadData(error) || error instanceof RangeError ? expected.push(i) : Promise.reject(error),
          );
        }
        const id = randomUUID();
        const transaction = session.begin({ id, parent, epoch: 1 });
        parent = id;
        const { chunk, refused } = encode(batchOf(schema, changes));
        await transaction.write(0, chunk);
        const kept = keptRows(changes.length, refused);
        const rows = [...refused.map(({ row }) => row), ...(await transaction.prepare()).map(({ row }) => kept[row])];
        await transaction.commit();
        expect(rows.sort((x, y) => x - y)).toEqual(expected);
        expect(await ours.query(contents)).toEqual(await db.query(contents));
      }
    }).finally(() => session.close());
  });
  await fc.assert(property, { numRuns: RUNS, seed: SEED, endOnFailure: true });
});
