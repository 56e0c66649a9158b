import pg from "pg";
import { expect, test } from "vitest";
import { json } from "../../src/data/formats/json/json.ts";
import { t } from "../../src/data/t.ts";
import { pipeline } from "../../src/plan/pipeline.ts";
import { reset, resolve } from "../../src/runtime/commands.ts";
import { describeTable } from "../../src/sinks/postgres/describe.ts";
import { postgres, type TableOptions } from "../../src/sinks/postgres/postgres.ts";
import { MemorySource } from "../../src/testing/memory-source.ts";
import type { Database } from "../support/database.ts";
import { releaseAfterTest } from "../support/scratch.ts";
import { databaseWith, done, filled, Loader, like, lines, reasons, roleIn, start, texts, typed } from "./loader.ts";

async function columns(db: Database, table = "t"): Promise<Record<string, string>> {
  const rows = await db.query(
    "SELECT attname, format_type(atttypid, atttypmod) AS type FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 ORDER BY attnum",
    [table],
  );
  return Object.fromEntries(rows.map(({ attname, type }) => [attname, type]));
}

test("a table is created from a declared schema, and gives the same kinds back", async () => {
  const db = await databaseWith();
  const shape = { id: t.int32(), "Big One": t.int64(), f: t.float64(), at: t.timestamp(), tags: t.list(t.string()) };
  await typed(db.url, shape, [{ id: 1, "Big One": 2, f: 0.1, at: "2024-01-01T00:00:00Z", tags: ["a"] }]);
  expect(await columns(db)).toEqual({
    id: "integer",
    "Big One": "bigint",
    f: "double precision",
    at: "timestamp with time zone",
    tags: "jsonb",
  });
  expect(await texts(db, "f, tags")).toEqual([["0.1", '["a"]']]);
  const described = await describeTable(db.url, "t", new AbortController().signal);
  expect(described?.owned).toBe(true);
  expect(described?.schema.map(({ type }) => type.kind)).toEqual(["int32", "int64", "float64", "timestamp", "json"]);
});

test("declared fields are cast to the columns of an existing table", async () => {
  const db = await databaseWith("CREATE TABLE t (id smallint, amount numeric(4,1), day date, tags int[], note text)");
  const shape = {
    " ID": t.int64(),
    amount: t.float64(),
    day: t.string(),
    tags: t.list(t.int64()),
    note: t.timestamp(),
  };
  const row = { " ID": 1, amount: 0.1, day: "2024-02-29", tags: [1, 2], note: "2024-01-01T01:00:00+01:00" };
  await typed(db.url, shape, [row, { ...row, " ID": 70000 }, { ...row, amount: 0.15 }, { ...row, tags: [2 ** 40] }]);
  expect(await texts(db, "id, amount, day, tags, note")).toEqual([
    ["1", "0.1", "2024-02-29", "{1,2}", "2024-01-01T00:00:00Z"],
  ]);
  expect(await reasons(db)).toEqual({ 1: like(/16-bit/), 2: like(/--round/), 3: like(/"tags\[\]"/) });
});

test("an empty input creates no table", async () => {
  const db = await databaseWith();
  await new Loader(db.url).load([]);
  expect(await db.query("SELECT to_regclass('t') AS found")).toEqual([{ found: null }]);
});

test("a table of Onceflow's gains and widens columns, whatever the server's settings", async () => {
  const db = await databaseWith();
  await db.query(
    `ALTER DATABASE ${db.name} SET TimeZone = 'Asia/Tokyo'; ALTER DATABASE ${db.name} SET DateStyle = 'German'`,
  );
  const loader = new Loader(db.url);
  const at = "2024-05-01T10:00:00.000001Z";
  await loader.load([
    { id: 1, n: 1, at, also: at, day: "2024-05-01", wall: "2024-03-31T02:30:00", on: true, later: null },
  ]);
  expect((await describeTable(db.url, "t", new AbortController().signal))?.schema.at(-1)?.type).toEqual({
    kind: "null",
  });
  await loader.load([{ id: 2, n: 0.5, at: "soon", also: {}, day: 1, wall: false, on: [], later: 7, more: "x" }]);
  expect(Object.values(await columns(db)).join()).toBe("bigint,numeric,text,jsonb,text,text,jsonb,bigint,text");
  expect(await texts(db, 'n, at, also, "day", wall, "on", later, more')).toEqual([
    ["1", at, `"${at}"`, "2024-05-01", "2024-03-31T02:30:00", "true", null, null],
    ["0.5", "soon", "{}", "1", "false", "[]", "7", "x"],
  ]);
  expect(await reasons(db)).toEqual({});
});

test("an untyped column stays text once it holds text, from a record or from a user", async () => {
  const db = await databaseWith();
  const loader = new Loader(db.url);
  await loader.load([{ id: 1, a: null, b: null }]);
  await db.query("UPDATE t SET b = 'by hand'");
  await loader.load([{ id: 2, a: "x", b: 1 }]);
  await loader.load([{ id: 3, a: 1 }]);
  expect(await texts(db, "a, b")).toEqual([
    [null, "by hand"],
    ["x", "1"],
    ["1", null],
  ]);
});

test("widening gives way to a long reader, and goes on after it", async () => {
  const db = await databaseWith();
  const loader = new Loader(db.url);
  await loader.load([{ id: 1 }]);
  const reader = new pg.Client(db.url).on("error", () => {});
  releaseAfterTest(() => reader.end());
  await reader.connect();
  await reader.query("BEGIN; SELECT FROM t");
  const running = start(loader.append([{ id: 1.5 }]).program);
  expect(await running.reported("POSTGRES_LOCK_WAIT")).toMatch(/widen columns of public.t/);
  await reader.query("COMMIT");
  done(await running.outcome);
  expect(await texts(db, "id")).toEqual([["1"], ["1.5"]]);
});

test("a field that cannot name a column refuses its rows alone", async () => {
  const db = await databaseWith();
  await new Loader(db.url).load([{ id: 0 }, { id: 1, xmin: 1 }, { id: 2, ["n".repeat(64)]: 1 }]);
  expect(await columns(db)).toEqual({ id: "bigint" });
  expect(await reasons(db)).toEqual({ 1: like(/system column/), 2: like(/63 bytes/) });
});

test.each<[TableOptions["newFields"], string[], number]>([
  [undefined, ["id"], 1],
  ["ignore", ["id"], 2],
  ["add", ["id", "extra"], 2],
])("a field with no column in a user's table follows newFields: %s", async (newFields, names, rows) => {
  const db = await databaseWith("CREATE TABLE t (id int)");
  await typed(db.url, { id: t.int32(), extra: t.string().optional() }, [{ id: 0 }, { id: 1, extra: "x" }], {
    newFields,
  });
  expect(Object.keys(await columns(db))).toEqual(names);
  expect(await db.count("t")).toBe(rows);
  expect(await reasons(db)).toEqual(newFields ? {} : { 1: like(/"extra".*--new-fields add\|ignore/) });
});

test.each([
  ["Orders", "orders"],
  ["Mixed", '"Mixed"'],
  ['"Mixed"', '"Mixed"'],
  ["SALES.Orders", "sales.orders"],
  ['sales."a.""b"', 'sales."a.""b"'],
  ["new-one", '"new-one"'],
  ["Fresh.NewOne", '"Fresh"."NewOne"'],
])("the name %s means %s", async (name, meant) => {
  const db = await databaseWith(
    'CREATE SCHEMA sales; CREATE TABLE orders (id int); CREATE TABLE sales.orders (id int); CREATE TABLE "Mixed" (id int); CREATE TABLE mixed (id int)',
  );
  await new Loader(db.url, name).load([{ id: 1 }]);
  expect(await db.count(meant)).toBe(1);
});

test("a role called onceflow does not mistake Onceflow's tables for its own", async () => {
  const db = await databaseWith();
  await db.query(`ALTER DATABASE ${db.name} SET search_path = onceflow, public`);
  await new Loader(db.url, "history").load([{ id: 1 }]);
  expect(await db.count("public.history")).toBe(1);
});

const FOREIGN = "CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w";
const PARENT = "CREATE TABLE t (id int) PARTITION BY LIST (id)";

test.each([
  ["t", "CREATE UNLOGGED TABLE t (id int)", /public.t is unlogged/],
  ["t", `${PARENT}; CREATE UNLOGGED TABLE p PARTITION OF t DEFAULT`, /partition p of public.t is unlogged/],
  ["t", `${FOREIGN}; CREATE FOREIGN TABLE t (id int) SERVER s`, /foreign table/],
  [
    "t",
    `${FOREIGN}; ${PARENT}; CREATE FOREIGN TABLE p PARTITION OF t DEFAULT SERVER s`,
    /partition p .* foreign table/,
  ],
  ["t", "CREATE VIEW t AS SELECT 1 AS id", /is a view/],
  ["a.b.c", "", /TABLE or SCHEMA.TABLE/],
  ["n".repeat(64), "", /63 bytes/],
  ["onceflow.ledger", "", /its own records/],
])("an unfit target is refused before anything is written: %#", async (name, sql, message) => {
  const db = await databaseWith(sql);
  await expect(new Loader(db.url, name).load([{ id: 1 }])).rejects.toMatchObject({
    kind: "usage",
    message: like(message),
  });
  expect(await db.query("SELECT FROM pg_namespace WHERE nspname = 'onceflow'")).toEqual([]);
});

test.each([
  ["DROP TABLE t", "TARGET_DROPPED"],
  ["DROP TABLE t; CREATE TABLE t (id bigint)", "TARGET_REPLACED"],
])("%s is a conflict, also during a run, until it is resolved", async (sql, code) => {
  const db = await databaseWith();
  const loader = new Loader(db.url).append([{ id: 1 }]);
  const running = loader.follow();
  await filled(db, 1);
  await db.query(sql);
  loader.append([{ id: 2 }]);
  expect(await running.outcome).toMatchObject({ kind: "conflict", conflicts: [{ code }] });
  expect(await resolve(loader.program, { confirm: true })).toMatchObject({ applied: true });
  await loader.load([]);
  expect(await texts(db, "id")).toEqual([["2"]]);
  expect(await db.query("SELECT command, detail FROM onceflow.history")).toEqual([
    { command: "resolve", detail: like(new RegExp(code)) },
  ]);
});

test("reset refuses while the table holds rows, and then forgets it", async () => {
  const db = await databaseWith();
  const loader = new Loader(db.url);
  await loader.load([{ id: 1 }]);
  expect(await reset(loader.program)).toMatchObject({ occupied: ["t"], applied: false });
  await db.query("DROP TABLE t");
  expect(await reset(loader.program)).toMatchObject({ occupied: [], applied: true });
  expect(await db.count("onceflow.targets")).toBe(0);
  await loader.load([]);
  expect(await db.count("t")).toBe(1);
});

test("a table is stored by name in a dump, so a restored one is still the target", async () => {
  const [db, restored] = [await databaseWith(), await databaseWith()];
  await new Loader(db.url).load([{ id: 1 }]);
  // What pg_dump does: the definitions, and then each value as text.
  await new Loader(restored.url, "other").load([], { name: "other" });
  await restored.query("CREATE TABLE t (id bigint)");
  for (const table of ["t", "onceflow.ledger", "onceflow.targets", "onceflow.created_tables"]) {
    for (const { row } of await db.query(`SELECT r::text AS row FROM ${table} r`)) {
      await restored.query(`INSERT INTO ${table} SELECT ($1::${table}).*`, [row]);
    }
  }
  await new Loader(restored.url).load([{ id: 1 }, { id: 2.5 }]);
  expect(await texts(restored, "id")).toEqual([["1"], ["2.5"]]);
});

test.each([
  ["ALTER v TYPE numeric(4,1)", null],
  ["ALTER v TYPE text", "1.25"],
  ["DROP v, ADD v numeric", "1.25"],
  ["RENAME v TO old; ALTER TABLE t ADD v numeric", "1.25"],
])("a table altered during a run gives no wrong value: %s", async (change, value) => {
  const db = await databaseWith("CREATE TABLE t (id int, v numeric(4,2))");
  const loader = new Loader(db.url).append([{ id: 1 }]);
  const running = loader.follow();
  await filled(db, 1);
  await db.query(`ALTER TABLE t ${change}`);
  loader.append([{ id: 2, v: 1.25 }, { id: 3 }]);
  await running.reported("POSTGRES_TABLE_ALTERED");
  await filled(db, value ? 3 : 2);
  expect(await texts(db, "v", "FROM t WHERE id = 2")).toEqual(value ? [[value]] : []);
  expect(await reasons(db)).toEqual(value ? {} : { 1: like(/--round/) });
});

test("processes that race create the schema and a table once", async () => {
  const db = await databaseWith();
  const runs = [0, 1, 2, 3, 4, 5].map((id) => {
    const source = new MemorySource({
      format: json(t.record({ id: t.int32(), [`own${id}`]: t.bool() })),
      records: lines([{ id, [`own${id}`]: true }]),
    });
    return start(pipeline(`racer${id}`, (p) => void p.from(source).to(postgres(db.url).table("fresh.t"))));
  });
  for (const running of runs) done(await running.outcome);
  expect(await db.count("fresh.t")).toBe(6);
  expect(Object.keys(await columns(db, "fresh.t"))).toHaveLength(7);
});

test("a role that may not create says so at once, and needs no more than the documented privileges", async () => {
  const db = await databaseWith("CREATE TABLE t (id int GENERATED BY DEFAULT AS IDENTITY, v int CHECK (v > 0))");
  const { role, url } = await roleIn(db);
  const loader = new Loader(url).append([{ v: 1 }, { id: 7, v: 2 }, { v: 0 }]);
  await expect(loader.load([])).rejects.toMatchObject({
    kind: "usage",
    message: like(/create the schema onceflow: permission denied/),
  });
  await db.query(`CREATE SCHEMA onceflow AUTHORIZATION ${role}; GRANT INSERT ON t TO ${role}`);
  await loader.load([]);
  expect(await texts(db, "v")).toEqual([["1"], ["2"]]);
  expect(await reset(loader.program)).toMatchObject({ occupied: ["t"] });
});
