import { describe, expect, test } from "vitest";
import { CHANGE } from "../../src/data/change.ts";
import { json } from "../../src/data/formats/json/json.ts";
import { pipeline } from "../../src/plan/pipeline.ts";
import { postgres } from "../../src/sinks/postgres/postgres.ts";
import { MemorySource } from "../../src/testing/memory-source.ts";
import { databaseWith, Loader, like, reasons, roleIn, session, start, texts } from "../postgres/loader.ts";
import { until } from "../support/poll.ts";
import { feedFor, put, refused, remove, truncate } from "./feed.ts";

const KEYED = "CREATE TABLE t (id int PRIMARY KEY, v text)";

test.for([1, 6])("delete, then insert, in checkpoints of %i", async (size) => {
  const db = await databaseWith(KEYED);
  const feed = await feedFor(db, { t: {} });
  const all = [
    put({ id: 1, v: "a" }),
    remove({ id: 1 }),
    put({ id: 1, v: "b" }),
    put({ id: 2, v: "c" }),
    remove({ id: 2 }),
    "",
  ];
  for (let at = 0; at < all.length; at += size) await feed.load({ t: all.slice(at, at + size) });
  expect(await texts(db, "id, v")).toEqual([["1", "b"]]);
  expect(await refused(db)).toEqual(["t@5"]);
});

test("an absent field keeps its value or takes its default, and a missing key is a dead letter", async () => {
  const db = await databaseWith(
    "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, body text NOT NULL, tier text NOT NULL DEFAULT 'basic', n int)",
  );
  const feed = await feedFor(db, { t: {} });
  const body = "x".repeat(100_000);
  await feed.load({ t: [put({ id: 1, body }), put({ id: 1, n: 1 }), put({ id: 2, body: "b", tier: "gold", n: 2 })] });
  await feed.load({ t: [put({ id: 2, n: null }), put({ id: 3, n: 3 }), put({ n: 4 }), remove({ id: null })] });
  expect(await texts(db, "id, length(body), tier, n")).toEqual([
    ["1", "100000", "basic", "1"],
    ["2", "1", "gold", null],
  ]);
  expect(await reasons(db)).toEqual({
    4: like(/"body".*not-null/),
    5: like(/no value for "id"/),
    6: like(/no value for "id"/),
  });
});

test("hot keys are folded, and a refused change is still a dead letter and takes no other with it", async () => {
  const db = await databaseWith("CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL CHECK (n >= 0), doc jsonb)");
  const good = Array.from({ length: 3000 }, (_, n) => put({ id: n % 3, n, doc: { n } }));
  const bad = [put({ id: 0, n: -1, doc: 1 }), put({ id: 1, n: null, doc: 1 }), put({ id: 2, n: 0, doc: "\0" })];
  await (await feedFor(db, { t: {} })).load({ t: [...bad, ...good, ...bad] });
  expect(await texts(db, "n, doc->'n'")).toEqual([2997, 2998, 2999].map((n) => [`${n}`, `${n}`]));
  expect(await refused(db)).toEqual(["t@0", "t@1", "t@2", "t@3003", "t@3004", "t@3005"]);
  expect(await texts(db, "pg_relation_size('t')", "")).toEqual([["8192"]]);
});

test("an older change never wins, against a row or against a delete", async () => {
  const db = await databaseWith("CREATE TABLE t (id int PRIMARY KEY, at timestamptz, v text)");
  const feed = await feedFor(db, { t: { version: "at" } });
  const at = (day: number) => `2024-01-0${day}T00:00:00Z`;
  await feed.load({ t: [1, 2, 3, 4].map((id) => put({ id, at: at(5), v: "first" })) });
  await feed.load({
    t: [remove({ id: 2 }), remove({ id: 3, at: at(4) }), remove({ id: 4 }), remove({ id: 5, at: at(5) })],
  });
  await feed.load({
    t: [
      ...[1, 2, 5].map((id) => put({ id, at: at(3), v: "old" })),
      put({ id: 4, at: at(6), v: "new" }),
      put({ id: 6 }),
    ],
  });
  expect(await texts(db, "id, v")).toEqual([
    ["1", "first"],
    ["3", "first"],
    ["4", "new"],
  ]);
  expect(await reasons(db)).toEqual({ 12: like(/no value for "at", which is the version/) });
});

test("a soft delete stamps its row once, and an upsert clears the stamp", async () => {
  const db = await databaseWith("CREATE TABLE t (id int PRIMARY KEY, v text, gone timestamptz)");
  const feed = await feedFor(db, { t: { softDelete: "gone" } });
  await feed.load({ t: [put({ id: 1, v: "a" }), put({ id: 2, v: "b" }), truncate()] });
  const [[stamp]] = await texts(db, "gone");
  await feed.load({ t: [remove({ id: 1 }), put({ id: 2 })] });
  expect(stamp).not.toBeNull();
  expect(await texts(db, "v, gone")).toEqual([
    ["a", stamp],
    ["b", null],
  ]);
});

test("a missing table is created with its key, which widens like any column", async () => {
  const db = await databaseWith();
  const loader = new Loader(db.url, "t", { mode: "upsert", key: ["id"], version: "n", softDelete: "gone" });
  await loader.load([
    { id: 1, n: 1 },
    { id: 1, n: 2, v: "x" },
  ]);
  await loader.load([
    { id: "b", n: 1.5 },
    { id: 1, n: 1, v: "old" },
  ]);
  expect(await texts(db, "id, n, v, gone")).toEqual([
    ["1", "2", "x", "false"],
    ["b", "1.5", null, "false"],
  ]);
  expect(
    await texts(db, "pg_get_constraintdef(oid)", "FROM pg_constraint WHERE conrelid = 't'::regclass AND contype = 'p'"),
  ).toEqual([["PRIMARY KEY (id)"]]);
});

test("columns may have the names that the generated SQL uses", async () => {
  const names = ["s", "t", "ordinal", "kind", "_item", "_tid", "c0", "found", "a'b", "load"];
  const db = await databaseWith(
    `CREATE TABLE t ("_known" int PRIMARY KEY, ${names.map((name) => `"${name}" int CHECK ("${name}" > 0)`)})`,
  );
  const row = (id: number, n: number) => put({ _known: id, ...Object.fromEntries(names.map((name) => [name, n])) });
  await (await feedFor(db, { t: {} })).load({
    t: [row(1, 1), row(1, 2), row(2, 1), remove({ _known: 2 }), row(2, 3), row(2, 4), row(2, 5), row(2, 0)],
  });
  expect(await texts(db, "_known, s, _item", "FROM t ORDER BY 1")).toEqual([
    ["1", "2", "2"],
    ["2", "5", "5"],
  ]);
  expect(await refused(db)).toEqual(["t@7"]);
});

test("a partitioned table is upserted with just the documented privileges", async () => {
  const db =
    await databaseWith(`CREATE TABLE t (id int, part int, v text, PRIMARY KEY (id, part)) PARTITION BY HASH (part);
    CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)`);
  const { role, url } = await roleIn(db);
  await db.query(`CREATE SCHEMA onceflow AUTHORIZATION ${role}; GRANT SELECT, INSERT, UPDATE, DELETE ON t TO ${role}`);
  const rows = (v: string) => [0, 1, 2, 3].map((part) => put({ id: 1, part, v }));
  await (await feedFor({ ...db, url }, { t: {} })).load({
    t: [...rows("a"), ...rows("b"), remove({ id: 1, part: 0 })],
  });
  expect(await texts(db, "part, v", "FROM t ORDER BY part")).toEqual([
    ["1", "b"],
    ["2", "b"],
    ["3", "b"],
  ]);
});

test("a key other than the primary one finds the rows, and the primary one is still enforced", async () => {
  const db = await databaseWith("CREATE TABLE t (id int PRIMARY KEY, email text UNIQUE)");
  await (await feedFor(db, { t: { key: ["email"] } })).load({
    t: [put({ id: 1, email: "a" }), put({ id: 2, email: "a" }), put({ id: 2, email: "b" }), put({ id: 1, email: "c" })],
  });
  expect(await texts(db, "id, email")).toEqual([
    ["1", "c"],
    ["2", "a"],
  ]);
  expect(await refused(db)).toEqual(["t@2"]);
});

test("a value of the wrong size is a dead letter, though a later change of its key would hide it", async () => {
  const db = await databaseWith("CREATE TABLE t (id int PRIMARY KEY, v bit(2))");
  await (await feedFor(db, { t: {} })).load({ t: ["101", "10"].map((v) => put({ id: 1, v })) });
  expect([await texts(db, "v"), await refused(db)]).toEqual([[["10"]], ["t@0"]]);
});

test.for([1, 2])("a row that another writer deletes meanwhile is inserted again, in %i kinds of change", async (n) => {
  const db = await databaseWith("CREATE TABLE t (id int PRIMARY KEY, v text, w text); INSERT INTO t VALUES (1)");
  const feed = await feedFor(db, { t: {} });
  const other = await session(db);
  await other.query("BEGIN; SELECT FROM t FOR UPDATE");
  const loading = feed.load({ t: [put({ id: 1, v: "a" }), put({ id: 1, w: "b" })].slice(0, n) });
  const blocked = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
  await until("the wait", async () => (await db.query(blocked)).length);
  await other.query("DELETE FROM t; COMMIT");
  await loading;
  expect(await texts(db, "id, v")).toEqual([["1", "a"]]);
});

describe("what cannot work is refused at the start", () => {
  test.for([
    [{}, /no primary key.*--key/],
    [{ key: ["v"] }, /no unique index.*CREATE UNIQUE INDEX ON "public"."t" \("v"\)/],
    [{ key: ["nope"] }, /"nope" cannot be in the key.*id, v/],
    [{ key: ["id"], softDelete: "v" }, /must be a boolean, or a timestamp/],
  ] as const)("%j", async ([options, message]) => {
    const db = await databaseWith("CREATE TABLE t (id int, v text)");
    const outcome = await (await feedFor(db, { t: options })).run({ t: [put({ id: 1 })] });
    expect(outcome).toMatchObject({ error: { kind: "usage", message: like(message) } });
  });

  test("changes for an append target, and an option of another mode", async () => {
    const db = postgres("postgres://127.0.0.1:1/none");
    const source = new MemorySource({ format: { ...json([CHANGE]), changes: true } });
    const outcome = await start(pipeline("p", (p) => void p.from(source).to(db.table("t")))).outcome;
    expect(outcome).toMatchObject({ error: { kind: "usage", message: like(/upsert/) } });
    expect(() => db.table("t", { version: "v" })).toThrow(/version needs the mode "upsert"/);
  });
});
