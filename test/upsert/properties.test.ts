import fc from "fast-check";
import pg from "pg";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { keptRows } from "../../src/checkpoint/destination.ts";
import { CHANGE, DELETE, TRUNCATE, UPSERT } from "../../src/data/change.ts";
import { Hunch } from "../../src/sinks/postgres/hunch.ts";
import type { TableOptions } from "../../src/sinks/postgres/postgres.ts";
import { databaseWith } from "../postgres/loader.ts";
import { connect } from "../postgres/sink.ts";
import { releaseAfterTest } from "../support/scratch.ts";

const RUNS = Number(process.env.UPSERT_RUNS ?? 20);
const SEED = Number(process.env.UPSERT_SEED ?? 20270102);

const loose = (name: string, kind: "int32" | "string") => ({ name, type: { kind }, nullable: true, optional: true });
const SCHEMA = [loose("k", "string"), loose("a", "int32"), loose("b", "string"), loose("v", "int32"), CHANGE];

const LOG = `CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  EXECUTE format('INSERT INTO %I.log (what) VALUES ($1)', TG_TABLE_SCHEMA) USING concat(TG_NAME, TG_OP, OLD, NEW);
  IF TG_WHEN = 'BEFORE' AND NEW.a = 3 THEN RAISE 'no threes'; END IF;
  IF TG_WHEN = 'BEFORE' AND NEW.a = 4 THEN RETURN NULL; END IF;
  RETURN coalesce(NEW, OLD); END $$`;

const PLAIN = "CREATE TABLE t (k text PRIMARY KEY, a int, b text, v int";

const TABLES: Record<string, readonly [sql: string, options?: TableOptions]> = {
  "no rule but its key": [`${PLAIN})`],
  "checks, defaults and NOT NULL": [
    "CREATE TABLE t (k text PRIMARY KEY, a int NOT NULL CHECK (a <> 3), b text NOT NULL DEFAULT 'd', v int CHECK (v + a <> 6))",
  ],
  "a second unique index": [`${PLAIN}, UNIQUE (a, b))`],
  "a deferred unique constraint on its key": [
    "CREATE TABLE t (k text UNIQUE DEFERRABLE INITIALLY DEFERRED, a int, b text, v int)",
  ],
  "generated columns": [`${PLAIN}, g int GENERATED ALWAYS AS (12 / (a - 2)) STORED CHECK (g <> 6))`],
  "an enum, a domain and an expression index": [
    `CREATE TYPE letter AS ENUM ('x', 'y'); CREATE DOMAIN small AS int CHECK (VALUE < 5);
    CREATE TABLE t (k text PRIMARY KEY, a small, b letter, v int); CREATE INDEX ON t ((1 / v))`,
  ],
  "a foreign key": [
    `CREATE TABLE p (a int PRIMARY KEY); INSERT INTO p VALUES (0), (1), (2), (4); ${PLAIN}, FOREIGN KEY (a) REFERENCES p)`,
  ],
  "a foreign key to itself": [
    "CREATE TABLE t (k text PRIMARY KEY, a int, b text REFERENCES t ON DELETE SET NULL, v int)",
  ],
  triggers: [
    `${PLAIN}); ${LOG};
    CREATE TRIGGER one BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note();
    CREATE TRIGGER two AFTER UPDATE OF b ON t FOR EACH ROW EXECUTE FUNCTION note();
    CREATE TRIGGER three AFTER INSERT ON t EXECUTE FUNCTION note()`,
  ],
  "a key that ignores case": ["CREATE TABLE t (k public.citext PRIMARY KEY, a int, b text, v int)"],
  "partitions that rows move between": [
    `CREATE TABLE t (k text, a int, b text, v int) PARTITION BY LIST (a); CREATE INDEX ON t (k);
    CREATE TABLE t1 PARTITION OF t (CHECK (v <> 2)) FOR VALUES IN (0, 1); CREATE TABLE t2 PARTITION OF t DEFAULT`,
    { key: ["k"] },
  ],
  "several constraints, a trigger and a generated column": [
    `${PLAIN} DEFAULT 1 NOT NULL, g int GENERATED ALWAYS AS (a + v) STORED CHECK (g <> 7), UNIQUE (g, b)); ${LOG};
    CREATE TRIGGER one BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note()`,
  ],
  "a version": [`${PLAIN}, CHECK (a <> 3))`, { version: "v" }],
  "soft deletes": [`${PLAIN}, gone boolean, CHECK (a <> 3))`, { softDelete: "gone" }],
  "a version and soft deletes": [`${PLAIN}, gone boolean)`, { version: "v", softDelete: "gone" }],
};

type Change = { $change: number; k?: string | null; a?: number | null; b?: string | null; v?: number | null };

/** Folding needs runs of changes that are alike, so each sequence has its own odds. */
const sequences = fc
  .record({
    deletes: fc.constantFrom(0, 4),
    truncates: fc.constantFrom(0, 0, 1),
    gaps: fc.constantFrom(0, 0, 3),
    wide: fc.boolean(),
    harmless: fc.boolean(),
  })
  .chain(({ deletes, truncates, gaps, wide, harmless }) => {
    const weighted = <T>(...choices: [number, fc.Arbitrary<T>][]) =>
      fc.oneof(...choices.map(([weight, arbitrary]) => ({ weight, arbitrary })));
    const field = <T>(value: fc.Arbitrary<T>, absent = gaps) =>
      weighted<T | null | undefined>(
        [20, value],
        [harmless ? 0 : 1, fc.constant(null)],
        [2 * absent, fc.constant(undefined)],
      );
    const number = harmless ? fc.constantFrom(1, 1, 4) : fc.constantFrom(0, 1, 2, 3, 4, 5);
    const key = wide ? fc.nat(200).map(String) : fc.constantFrom("x", "y", "z", "X", "w");
    const change = fc.record<Change>({
      $change: weighted([20, fc.constant(UPSERT)], [deletes, fc.constant(DELETE)], [truncates, fc.constant(TRUNCATE)]),
      k: field(key, 0),
      a: field(number),
      b: field(fc.constantFrom("x", "y", "x", "z")),
      v: field(number),
    });
    return fc.array(change, { maxLength: 70, size: "max" });
  });

/** Applies a change as one would by hand, and says whether it was taken. */
async function byHand(
  client: pg.Client,
  change: Change,
  { version, softDelete }: TableOptions,
  deleted: Map<string, number>,
) {
  const { $change, k, ...rest } = change;
  if ($change !== TRUNCATE && k == null) return false;
  if ($change === UPSERT && version && rest.v == null) return false;
  const remove = softDelete ? "UPDATE t SET gone = true" : "DELETE FROM t";
  try {
    if ($change === TRUNCATE) {
      await client.query(remove);
      deleted.clear();
      return true;
    }
    const [row] = (await client.query("SELECT * FROM t WHERE k = $1", [k])).rows;
    if (version && rest.v != null && (rest.v < (row?.v ?? -1) || rest.v < (deleted.get(k) ?? -1))) return true;
    if ($change === DELETE) {
      await client.query(`${remove} WHERE k = $1`, [k]);
      deleted.set(k, Math.max(rest.v ?? row?.v ?? -1, deleted.get(k) ?? -1));
      return true;
    }
    const fields = Object.entries({ ...rest, gone: softDelete && false }).filter(([, value]) => value !== undefined);
    const values = [k, ...fields.map(([, value]) => value)];
    const names = fields.map(([name]) => name);
    if (!row)
      await client.query(`INSERT INTO t (${["k", ...names]}) VALUES (${values.map((_, i) => `$${i + 1}`)})`, values);
    else if (names.length > 0)
      await client.query(`UPDATE t SET ${names.map((name, i) => `${name} = $${i + 2}`)} WHERE k = $1`, values);
    return true;
  } catch (error) {
    if (!/^(22|23|P0)/.test(error.code)) throw error;
    return false;
  }
}

/** One statement deletes its rows in the order in which they happen to lie on disk. */
function withDeletesSorted(log: readonly string[]): string {
  return log.join(" ").replace(/oneDELETE\S*( oneDELETE\S*)+/g, (run) => run.split(" ").sort().join(" "));
}

describe("any changes, in checkpoints of any size, equal the same changes one by one", () => {
  test.for(Object.keys(TABLES))("on a table with %s", { timeout: 600_000 }, async (name) => {
    const [sql, own = {}] = TABLES[name];
    const options: TableOptions = { mode: "upsert", ...own };
    const log = "CREATE TABLE log (n serial, what text)";
    const db = await databaseWith(`CREATE EXTENSION citext; CREATE SCHEMA hand; SET search_path = hand; ${log}; ${sql};
      CREATE SCHEMA sink; SET search_path = sink; ${log}; ${sql}`);
    const client = new pg.Client(db.url).on("error", () => {});
    await client.connect();
    releaseAfterTest(() => client.end());
    await client.query("SET search_path = hand, public; SET synchronous_commit = off");
    const sink = await connect(db.url, { schema: SCHEMA, table: "sink.t", options });
    const encode = await sink.claim();
    const contents = async (schema: string, truncated: boolean) => {
      const [{ rows, log }] = (
        await client.query(`WITH taken AS (DELETE FROM ${schema}.log RETURNING *)
          SELECT ARRAY (SELECT t::text FROM ${schema}.t ORDER BY 1) AS rows, ARRAY (SELECT what FROM taken ORDER BY n) AS log`)
      ).rows;
      return { rows, log: truncated ? withDeletesSorted(log) : log };
    };
    const deleted = new Map<string, number>();
    const sizes = fc.constantFrom(1, 7, 40, 70, 70);
    // Left to itself, the sink would soon stop trying shortcuts on a table that refuses so much.
    const hunches = vi.spyOn(Hunch.prototype, "worthTrying");
    onTestFinished(() => hunches.mockRestore());

    // Each sequence starts from what the one before it left, so a failure is not shrunk.
    const property = fc.asyncProperty(sequences, sizes, fc.boolean(), async (all, size, shortcuts) => {
      hunches.mockReturnValue(shortcuts);
      const changes = all.slice(0, 8 * size);
      const expected: number[] = [];
      for (const [i, change] of changes.entries())
        if (!(await byHand(client, change, options, deleted))) expected.push(i);
      const refused: number[] = [];
      for (let first = 0; first < changes.length; first += size) {
        const some = changes.slice(first, first + size);
        const encoded = encode(some);
        const kept = keptRows(some.length, encoded.refused);
        const { transaction, commit } = sink.begin();
        await transaction.write(0, encoded.chunk);
        const late = await transaction.prepare();
        await commit();
        refused.push(...encoded.refused.map(({ row }) => first + row), ...late.map(({ row }) => first + kept[row]));
      }
      expect(refused.sort((a, b) => a - b)).toEqual(expected);
      const truncated = changes.some(({ $change }) => $change === TRUNCATE);
      expect(await contents("sink", truncated)).toEqual(await contents("hand", truncated));
    });
    await fc.assert(property, { seed: SEED, numRuns: RUNS, endOnFailure: true });
  });
});
