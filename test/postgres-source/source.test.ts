import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { load, pipeline, postgres, postgresSource, run, t } from "../../src/index.ts";
import { checkSource } from "../../src/testing/index.ts";
import { runCli, startCli } from "../support/cli.ts";
import { type Database, scratchDatabase } from "../support/database.ts";
import { until } from "../support/poll.ts";
import { scratchFolder, uniqueName } from "../support/scratch.ts";

const rowsOf = (db: Database, table: string) => db.query(`SELECT x::text FROM ${table} x ORDER BY 1`);
const sumOf = (db: Database, table: string) => db.query(`SELECT count(*), sum(hashtext(x::text)) FROM ${table} x`);

function copy({ url }: Database, source: object, table: string, options = {}) {
  const from = { kind: "postgres", url, ...source } as const;
  return run(load(table, { source: from, target: url, table }), { state: scratchFolder(), ...options });
}

test.for([{ key: ["id"] }, { key: undefined }])(
  "with the key $key it passes the conformance suite",
  async ({ key }) => {
    const db = await scratchDatabase();
    const row = t.record({ id: t.int32(), big: t.int64(), note: t.string() });
    const report = await checkSource({
      rewrites: true,
      once: !key,
      async create() {
        const table = uniqueName();
        await db.query(`CREATE TABLE ${table} (id int PRIMARY KEY, big int8, note text)`);
        return {
          source: () => postgresSource({ url: db.url, table, key, row }),
          append: (records) =>
            db.query(`INSERT INTO ${table} SELECT * FROM json_populate_recordset(NULL::${table}, $1)`, [
              `[${records}]`,
            ]),
          rewrite: () => db.query(`TRUNCATE ${table}`),
        };
      },
    });
    expect(report).toMatchObject({ broken: [], skipped: [] });
    expect(report.passed).toContain(key ? "follow" : "whole");
  },
);

test("every value arrives as it was", async () => {
  const db = await scratchDatabase();
  await db.query(`CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE pair AS (a int, b text); CREATE DOMAIN big AS int8;
    CREATE TABLE a (r big, "q""; --" text, n numeric, f float4, d float8, m money, j json, jb jsonb, b bytea, day date,
      clock time, wall timestamp, at timestamptz, u uuid, span interval, c char(4), e mood, p pair, l int8[], ip inet);
    INSERT INTO a VALUES (9007199254740993, E'é😀\\n\\\\"', 1.500000000000000000000000000010, 0.1, 'NaN', 12.34, '{"a": 1.0}',
      'null', '\\x00ff', '0001-01-01', '24:00', '2024-03-31 02:30:00.000001', '9999-12-31 23:59:59.999999Z',
      gen_random_uuid(), '-1 mon 2 days', 'ab', 'ok', (1, 'x,y'), '[0:1]={1,NULL}', '10.0.0.1');
    INSERT INTO a (d, jb, l) VALUES ('-0', '"null"', '{{1},{9007199254740993}}'), (5e-324, NULL, '{}');
    CREATE TABLE b (LIKE a)`);
  expect(await copy(db, { table: "a" }, "b")).toMatchObject({ kind: "done", committed: { rows: 3, deadLetters: 0 } });
  expect(await rowsOf(db, "b")).toEqual(await rowsOf(db, "a"));
  const some = "SELECT r, n, f, d, jb, b, day, clock, wall, at FROM a";
  expect(await copy(db, { query: `${some}; -- all` }, "made")).toMatchObject({ kind: "done" });
  expect(await rowsOf(db, "made")).toEqual(await rowsOf(db, `(${some})`));
});

test("a table that load creates has every value, whatever the server's settings, or a dead letter tells why not", async () => {
  const db = await scratchDatabase();
  await db.query(`CREATE TABLE a (f float4, d float8, n numeric, b bytea, at timestamptz, day date, span interval,
      zoned timetz, u uuid, j json, l numeric[], fl float8[], v int2vector, bits varbit);
    INSERT INTO a VALUES ('Infinity', '-Infinity', 1e-300, '', '1890-01-01 00:00:00.000001Z', '2024-02-03', '-1 year 2 days -00:00:00.000001',
      '01:02:03.000004+05:30', gen_random_uuid(), '{"n": 123456789012345678901234567890.10, "e": 1e400}',
      '{NaN,1.000000000000000000001}', '{0.30000000000000004,-Infinity}', '1 2', '0010');
    INSERT INTO a (f, d, n) VALUES (1e-45, 1.7976931348623157e308, 1e300), (3.4028235e38, 0.30000000000000004, -0.0), ('NaN', 'NaN', 0);
    CREATE TABLE good AS TABLE a;
    INSERT INTO a (n) VALUES ('NaN'), ('Infinity'); INSERT INTO a (at) VALUES ('infinity'), ('0044-03-15 00:00Z BC');
    INSERT INTO a (day) VALUES ('-infinity'), ('0044-03-15 BC'), ('10000-01-01')`);
  const settings = ["TimeZone = 'Asia/Kathmandu'", "DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard"]
    .concat("extra_float_digits = -5", "bytea_output = escape")
    .map((setting) => `ALTER DATABASE ${db.name} SET ${setting}`);
  await db.query(settings.join(";"));
  expect(await copy(db, { table: "a" }, "b")).toMatchObject({ kind: "done", committed: { rows: 4, deadLetters: 7 } });
  await db.query(`ALTER DATABASE ${db.name} RESET ALL`);
  const created = `(SELECT f, d, n, b, at, day, span::text, zoned::text, u, j::jsonb, to_jsonb(l), to_jsonb(fl) AS fl, v, bits FROM good)`;
  expect(await rowsOf(db, "b")).toEqual(await rowsOf(db, created));
});

test("a composite key goes on in its own collation, and a changed one stops the run", async () => {
  const db = await scratchDatabase();
  await db.query(`CREATE TABLE a (k text COLLATE "und-x-icu", n int); INSERT INTO a VALUES ('a', 1), ('b''', 2)`);
  const source = { table: "a", key: ["k", "n"] };
  await copy(db, source, "b");
  await db.query(`INSERT INTO a VALUES ('b''', 10), ('C', 0)`);
  expect(await copy(db, source, "b")).toMatchObject({ committed: { rows: 2 } });
  expect(await rowsOf(db, "b")).toEqual(await rowsOf(db, "a"));
  await db.query(`ALTER TABLE a ALTER k TYPE text COLLATE "C"`);
  expect(await copy(db, source, "b")).toMatchObject({ conflicts: [{ code: "SOURCE_KEY_CHANGED" }] });
});

test("bad keys and queries are refused before any row is written", async () => {
  const db = await scratchDatabase();
  await db.query(
    "CREATE SEQUENCE s; CREATE TABLE a (id numeric, u int UNIQUE); INSERT INTO a VALUES (1, 1), (1.0, NULL)",
  );
  for (const [source, words] of [
    [{ table: "a", key: ["id"] }, "same in two rows"],
    [{ table: "a", key: ["u"] }, "null in a row"],
    [{ table: "a", key: ["x"] }, 'no column "x"'],
    [{ table: "nowhere" }, "no table or view"],
    [{ query: "SELECT id, id FROM a" }, "Two columns"],
    [{ query: "SELECT 1) q; DROP TABLE a; SELECT * FROM (SELECT 1" }, "one SELECT"],
    [{ query: "SELECT nextval('s') AS id" }, "read-only"],
    [{ query: "SELECT 1 / (50000 - g) AS id FROM generate_series(1, 50000) g" }, "division by zero"],
  ] as const) {
    const row = t.record({ id: t.decimal() });
    const program = pipeline(uniqueName(), (p) => {
      p.from(postgresSource({ url: db.url, row, ...source })).to(postgres(db.url).table("b"));
    });
    const outcome = await run(program, { state: scratchFolder() });
    expect(outcome).toMatchObject({ kind: "failed", error: { message: expect.stringContaining(words) } });
  }
  expect([await db.count("a"), await db.count("b")]).toEqual([2, 0]);
});

/** Kills a load between two of its checkpoints: a trigger holds up the second for as long as `gate` has a row. */
async function killedMidway(...flags: string[]) {
  const db = await scratchDatabase();
  const cwd = scratchFolder();
  await db.query(`CREATE TABLE a AS SELECT id, repeat('x', 4000) AS pad FROM generate_series(1, 5000) id;
    ALTER TABLE a ADD PRIMARY KEY (id); CREATE TABLE b (LIKE a); CREATE TABLE before AS TABLE a;
    CREATE TABLE gate AS SELECT 1; CREATE TABLE one AS SELECT 1 AS id`);
  await copy(db, { table: "one" }, "installed");
  const [{ ledger }] = await db.query(
    "SELECT attrelid::regclass::text AS ledger FROM pg_attribute WHERE attname = 'positions' AND attrelid::regclass::text LIKE 'onceflow.%' ORDER BY attrelid",
  );
  await db.query(`CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      WHILE OLD.positions::text ~ 'basis' AND EXISTS (TABLE public.gate) LOOP PERFORM pg_sleep(0.02); END LOOP; RETURN NEW; END $$;
    CREATE TRIGGER hold BEFORE UPDATE ON ${ledger} FOR EACH ROW EXECUTE FUNCTION hold()`);
  const args = ["load", db.url, db.url, "--source-table", "a", "--table", "b", "--workers", "1", ...flags];
  const first = startCli(args, { cwd });
  const held = "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()";
  await until("the second checkpoint", async () => (await db.query(held)).length > 0);
  await first.stop("SIGKILL");
  await db.query("DELETE FROM gate; UPDATE a SET pad = 'changed' WHERE id IN (1, 5000)");
  return { db, cwd, again: () => runCli(args, { cwd }), seen: await db.count("b") };
}

test("with a key, a killed load goes on in mid-table", async () => {
  const { db, cwd, again, seen } = await killedMidway("--source-key", "id");
  expect([seen > 0, seen < 5000]).toEqual([true, true]);
  rmSync(join(cwd, ".onceflow"), { recursive: true });
  expect(await again()).toMatchObject({ code: 0 });
  await db.query("UPDATE before SET pad = 'changed' WHERE id = 5000");
  expect(await sumOf(db, "b")).toEqual(await sumOf(db, "before"));
});

test("with no key, a killed load ends with its first snapshot, and keeps no copy of it", async () => {
  const { db, cwd, again } = await killedMidway();
  expect(await again()).toMatchObject({ code: 0 });
  expect(await sumOf(db, "b")).toEqual(await sumOf(db, "before"));
  expect(readdirSync(cwd, { recursive: true }).filter((name) => name.includes(".snapshot"))).toEqual([]);
});

test("if the state folder is lost too, the rest of that snapshot comes from the lead, which then drops it", async () => {
  const { db, cwd, again, seen } = await killedMidway();
  expect([seen > 0, seen < 5000]).toEqual([true, true]);
  rmSync(join(cwd, ".onceflow"), { recursive: true });
  expect(await again()).toMatchObject({ code: 0 });
  expect(await sumOf(db, "b")).toEqual(await sumOf(db, "before"));
  expect(await db.query("SELECT FROM onceflow.segments WHERE length(bytes) > 5")).toEqual([]);
});

test("a killed replace shows nothing, and starts over from a new snapshot", async () => {
  const { db, again, seen } = await killedMidway("--mode", "replace");
  expect(seen).toBe(0);
  expect(await again()).toMatchObject({ code: 0, stdout: expect.any(String) });
  expect(await sumOf(db, "b")).toEqual(await sumOf(db, "a"));
});
