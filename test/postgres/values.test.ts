import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { json } from "../../src/data/formats/json/json.ts";
import { t } from "../../src/data/t.ts";
import { pipeline } from "../../src/plan/pipeline.ts";
import { postgres } from "../../src/sinks/postgres/postgres.ts";
import { MemorySource } from "../../src/testing/memory-source.ts";
import { runCli } from "../support/cli.ts";
import { query, scratchDatabase } from "../support/database.ts";
import { scratchFolder } from "../support/scratch.ts";
import { databaseWith, done, Loader, like, reasons, start, texts } from "./loader.ts";

test("big numbers keep every digit", async () => {
  const db = await databaseWith("CREATE TABLE t (id bigint, doc jsonb, amt numeric)");
  await new Loader(db.url).load([
    '{"id":9007199254740993,"doc":{"n":7777777777777777771},"amt":0.12345678901234567890123}',
    '{"id":9223372036854775808}',
  ]);
  expect(await texts(db, "id, doc, amt")).toEqual([
    ["9007199254740993", '{"n": 7777777777777777771}', "0.12345678901234567890123"],
  ]);
  expect(await reasons(db)).toEqual({ 1: like(/"id" is out of range/) });
});

test("a numeric time needs its unit", async () => {
  const db = await databaseWith("CREATE TABLE t (at timestamptz); CREATE TABLE u (at timestamptz, took interval)");
  await new Loader(db.url).load([{ at: 1700000000000 }]);
  expect(await reasons(db)).toEqual({ 0: like(/--epoch-unit/) });
  await new Loader(db.url, "u", { epochUnit: "ms" }).load([{ at: 1700000000000, took: 1500 }], { name: "u" });
  expect(await texts(db, "at, took", "FROM u")).toEqual([["2023-11-14 22:13:20+00", "00:00:01.5"]]);
});

test("absent, null and empty differ", async () => {
  const db = await databaseWith("CREATE TABLE t (id int, tier text DEFAULT 'basic')");
  await new Loader(db.url).load([{ id: 1, tier: null }, { id: 2 }, { id: 3, tier: "" }]);
  expect(await texts(db, "tier")).toEqual([[null], ["basic"], [""]]);
});

test("NUL is refused in text and in jsonb, and its escaped spelling is not", async () => {
  const db = await databaseWith("CREATE TABLE t (s text, doc jsonb)");
  await new Loader(db.url).load([{ s: "a\0b" }, { doc: { "k\0": 1 } }, { s: "a\\u0000b" }]);
  expect(await texts(db, "s", "FROM t")).toEqual([["a\\u0000b"]]);
  expect(await reasons(db)).toEqual({ 0: like(/"s" holds a NUL/), 1: like(/"doc".*u0000/) });
});

test("enums and arrays round-trip", async () => {
  const db = await databaseWith(
    "CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE TABLE t (m mood, ms mood[], tags text[])",
  );
  const row = { m: "ok", ms: ["sad"], tags: ["a,b", 'q"r', "", "NULL", null] };
  await new Loader(db.url).load([row, { m: "angry" }]);
  expect(await db.query("SELECT to_json(t) AS row FROM t")).toEqual([{ row }]);
  expect(await reasons(db)).toEqual({ 1: like(/Field "m".*"angry"/) });
});

test("names are data", async () => {
  const db = await databaseWith(
    `CREATE TABLE "Order" ("user" text, "camelCase" int, "a""b" int, "x.y" int, "'\\$$" int CHECK ("'\\$$" > 0), _tid jsonb)`,
  );
  const row = { user: "u", camelCase: 1, 'a"b': 2, "x.y": 3, "'\\$$": 4, _tid: 5 };
  await new Loader(db.url, "Order").load([row, { "'\\$$": 0 }]);
  expect(await db.query('SELECT * FROM "Order"')).toEqual([row]);
});

test("a dead letter that is hostile to its own table is stored", async () => {
  const db = await databaseWith("CREATE TABLE t (id int)");
  const records = ['{"id":"x\\u0000"}', `{"id":[${"\0 broken".repeat(150_000)}`, '{"\\u0000":1}', '{"id":1}'];
  await new Loader(db.url).load(records);
  const letters = await db.query("SELECT * FROM onceflow.dead_letters ORDER BY origin");
  expect(letters.map(({ payload }) => payload.toString())).toEqual(records.slice(0, 3));
  expect(Object.keys(letters[0]).slice(0, 6)).toEqual(["pipeline", "step", "origin", "reason", "payload", "at"]);
  expect(await db.count("t")).toBe(1);
});

test("--round rounds as the server does, and still cuts no text", async () => {
  const db = await databaseWith(
    "CREATE TABLE t (id int, n numeric(3,1), m money, at timestamp(0), i interval(0), s varchar(1))",
  );
  await new Loader(db.url, "t", { round: true }).load([
    { id: 1.5, n: 1.25, m: 1.005, at: "2024-01-01 00:00:00.6", i: "1.6 s" },
    { n: 99.99 },
    { s: "a " },
  ]);
  expect(await texts(db, "id, n, m, at, i")).toEqual([["2", "1.3", "$1.01", "2024-01-01 00:00:01", "00:00:02"]]);
  expect(await reasons(db)).toEqual({ 1: like(/overflow/), 2: like(/longer/) });
});

test("the members of a composite type follow the options for values", async () => {
  const db = await databaseWith(`CREATE TYPE sale AS (price numeric(3,1), at timestamptz, day date);
    CREATE TABLE t (id int, v sale)`);
  const options = { round: true, timeZone: "Europe/Berlin", dateFormat: "dmy" } as const;
  await new Loader(db.url, "t", options).load([{ v: "(1.25,2024-01-01 01:00:00,02/03/2024)" }]);
  expect(await texts(db, "v")).toEqual([['(1.3,"2024-01-01 00:00:00+00",2024-03-02)']]);
});

test("the server's settings change nothing", async () => {
  const db = await databaseWith(
    "CREATE TABLE t (id int, at timestamptz, wall timestamp, i interval, s text DEFAULT 'a\\b', f float8 DEFAULT 0.1::float8 + 0.2)",
  );
  const settings = [
    "TimeZone = 'Asia/Kolkata'",
    "DateStyle = 'German'",
    "IntervalStyle = sql_standard",
    "extra_float_digits = -5",
    "standard_conforming_strings = off",
    "client_encoding = LATIN1",
    "default_transaction_isolation = serializable",
  ];
  await db.query(settings.map((setting) => `ALTER DATABASE ${db.name} SET ${setting}`).join(";"));
  await new Loader(db.url).load([
    { id: 1, at: "2024-05-01T10:00:00.000001Z", wall: "2024-03-31 02:30:00", i: "-1 2:00:00" },
    { id: 2, s: "€" },
  ]);
  await db.query(`ALTER DATABASE ${db.name} RESET ALL`);
  expect(await texts(db, "at, wall, i, s, f")).toEqual([
    ["2024-05-01 10:00:00.000001+00", "2024-03-31 02:30:00", "-1 days +02:00:00", "a\\b", "0.30000000000000004"],
    [null, null, null, "€", "0.30000000000000004"],
  ]);
});

async function databaseIn(encoding: string) {
  const db = await scratchDatabase();
  const server = process.env.DATABASE_URL as string;
  await db.drop();
  await query(server, `CREATE DATABASE ${db.name} TEMPLATE template0 ENCODING ${encoding} LOCALE 'C'`);
  return db;
}

test("a character that the database's encoding lacks is one dead letter", async () => {
  const db = await databaseIn("LATIN1");
  await db.query("CREATE TABLE t (id int, s text, tags text[], doc jsonb)");
  await new Loader(db.url).load([
    { id: 0, s: "ä" },
    { s: "€" },
    { id: 2 },
    { tags: ["€"] },
    '{"doc":"\\u20ac"}',
    { "€": 1 },
    { id: 6 },
  ]);
  expect(await texts(db, "id, s")).toEqual([
    ["0", "ä"],
    ["2", null],
    ["6", null],
  ]);
  expect(await reasons(db)).toEqual({ 1: like(/LATIN1/), 3: like(/LATIN1/), 4: like(/LATIN1/), 5: like(/\\u20ac/) });
});

test("a database with no encoding counts bytes", async () => {
  const db = await databaseIn("SQL_ASCII");
  await db.query("CREATE TABLE t (id int, s varchar(2))");
  await new Loader(db.url).load([{ id: 0, s: "ä" }, { s: "ä " }]);
  expect(await texts(db, "s")).toEqual([["ä"]]);
  expect(await reasons(db)).toEqual({ 1: like(/2 bytes/) });
});

test("a row too wide for a page is one dead letter", async () => {
  const names = Array.from({ length: 1100 }, (_, i) => `c${i}`);
  const db = await databaseWith(`CREATE TABLE t (id int, ${names.map((name) => `${name} bigint`)})`);
  const row = (id: number, count: number) => ({
    id,
    ...Object.fromEntries(names.slice(-count).map((name) => [name, id])),
  });
  await new Loader(db.url).load([row(0, 900), row(1, 1100), row(2, 1)]);
  expect(await texts(db, "id, c200, c1099")).toEqual([
    ["0", "0", "0"],
    ["2", null, "2"],
  ]);
  expect(await reasons(db)).toEqual({ 1: like(/row is too big/) });
});

test("the host's zone changes nothing", async () => {
  const path = join(scratchFolder(), "times.jsonl");
  writeFileSync(path, '{"at":"2024-05-01T10:00:00.000001Z","wall":"2024-03-31 02:30:00"}\n');
  for (const TZ of ["UTC", "Europe/Berlin"]) {
    const db = await databaseWith("CREATE TABLE t (at timestamptz, wall timestamp)");
    expect(await runCli(["load", path, db.url, "--table", "t"], { env: { TZ } })).toMatchObject({ code: 0 });
    expect(await texts(db, "at, wall", "FROM t")).toEqual([["2024-05-01 10:00:00.000001+00", "2024-03-31 02:30:00"]]);
  }
});

test("big numbers keep every digit through state that is rebuilt from the database", async () => {
  const db = await databaseWith("CREATE TABLE t (id bigint, amt numeric)");
  const source = new MemorySource({ format: json(t.record({ id: t.int64(), amt: t.decimal() })) });
  const program = pipeline("once", (p) => void p.from(source).dedupe("seen", ["id"]).to(postgres(db.url).table("t")));
  for (const ids of [["9007199254740993"], ["9007199254740993", "9007199254740992"]]) {
    source.append(ids.map((id) => `{"id":${id},"amt":0.12345678901234567890123}`));
    done(await start(program).outcome);
  }
  expect(await texts(db, "id, amt")).toEqual([
    ["9007199254740992", "0.12345678901234567890123"],
    ["9007199254740993", "0.12345678901234567890123"],
  ]);
});
