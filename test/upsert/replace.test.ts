import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { json } from "../../src/data/formats/json/json.ts";
import { t } from "../../src/data/t.ts";
import { pipeline } from "../../src/plan/pipeline.ts";
import { reset } from "../../src/runtime/commands.ts";
import { postgres } from "../../src/sinks/postgres/postgres.ts";
import { MemorySource } from "../../src/testing/memory-source.ts";
import { databaseWith, done, ids, Loader, like, lines, roleIn, session, start, texts } from "../postgres/loader.ts";
import { startCli } from "../support/cli.ts";
import type { Database } from "../support/database.ts";
import { until } from "../support/poll.ts";
import { scratchFolder } from "../support/scratch.ts";
import { feedFor, type Records, refused } from "./feed.ts";

const REPLACE = { mode: "replace" } as const;
/** A checkpoint for each piece. */
const SMALL = { checkpointBytes: 1 };

async function reload(db: Database, records: Records) {
  const feed = await feedFor(db, Object.fromEntries(Object.keys(records).map((name) => [name, REPLACE])));
  return feed.run(records, SMALL);
}

const sideTables = (db: Database) =>
  db.query("SELECT FROM pg_tables WHERE schemaname = 'onceflow' AND tablename ~ '^p.{16}_'");

test("views, indexes, grants, policies and triggers survive, and a reader in a long transaction keeps the old rows", async () => {
  const db = await databaseWith(`CREATE TABLE t (id int PRIMARY KEY, v text DEFAULT 'd'); CREATE INDEX ON t (v);
    CREATE VIEW seen AS SELECT * FROM t; ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY even ON t USING (id % 2 = 0);
    CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v := upper(NEW.v); RETURN NEW; END';
    CREATE TRIGGER shout BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION shout()`);
  const { role } = await roleIn(db);
  await db.query(`GRANT SELECT ON t TO ${role}`);
  done(await reload(db, { t: ids(0, 2500) }));
  const reader = await session(db);
  const summary = "SELECT min(id), count(*)::int FROM seen";
  await reader.query(`BEGIN ISOLATION LEVEL REPEATABLE READ; ${summary}`);
  done(await reload(db, { t: ids(5000, 8000) }));
  expect((await reader.query(summary)).rows).toEqual([{ min: 0, count: 2500 }]);
  expect(await db.query(summary)).toEqual([{ min: 5000, count: 3000 }]);
  expect(await db.query(`SET ROLE ${role}; SELECT count(*)::int, min(v) FROM t`)).toEqual([{ count: 1500, min: "D" }]);
  expect(await db.query("SELECT FROM pg_indexes WHERE tablename = 't'")).toHaveLength(2);
  expect(await sideTables(db)).toEqual([]);
});

test("rows that the swap refuses are dead letters with their origins, which the next reload replaces", async () => {
  const db = await databaseWith("CREATE TABLE t (id int PRIMARY KEY CHECK (id <> 7))");
  const records = [...ids(0, 1500), '{ "id": 3 }', ...ids(1500, 4000), { id: "x" }];
  for (let run = 0; run < 2; run++) {
    expect(done(await reload(db, { t: records })).committed).toEqual({ records: 4002, rows: 3999, deadLetters: 3 });
    expect(await refused(db)).toEqual(["t@1500", "t@4001", "t@7"]);
  }
  const duplicate = "FROM onceflow.dead_letters WHERE reason ~ 'duplicate'";
  expect(await texts(db, "convert_from(payload,'UTF8')", duplicate)).toEqual([['{ "id": 3 }']]);
  expect(await db.count("t")).toBe(3999);
});

test("columns are added and widened in the middle of a reload", async () => {
  const db = await databaseWith();
  const early = ids(0, 4000).map(({ id }) => ({ id, v: id, at: "2024-05-01T10:00:00Z", later: null }));
  const late = { id: 4000, v: "text", at: { a: 1 }, later: 5, more: true };
  await new Loader(db.url, "t", REPLACE).load([...early, late], SMALL);
  expect(await texts(db, "v, at, later, more", "FROM t WHERE id IN (1, 4000) ORDER BY id")).toEqual([
    ["1", '"2024-05-01T10:00:00Z"', null, null],
    ["text", '{"a": 1}', "5", "true"],
  ]);
  expect(await db.count("t")).toBe(4001);
});

test("a reload that is stopped keeps the old rows, and the next run finishes it in their partitions", async () => {
  const db = await databaseWith(`CREATE TABLE t (id int) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (-1) TO (1000); CREATE TABLE high PARTITION OF t DEFAULT;
    INSERT INTO t VALUES (-1), (99999)`);
  const feed = await feedFor(db, { t: REPLACE });
  const stopper = new AbortController();
  const onEvent = ({ kind }) => kind === "checkpoint" && stopper.abort();
  const stopped = await feed.run({ t: ids(0, 20_000) }, { ...SMALL, signal: stopper.signal, onEvent });
  expect([stopped.kind, await texts(db, "id")]).toEqual(["stopped", [["-1"], ["99999"]]]);
  expect(stopped.committed.records).toBeGreaterThan(0);
  expect((await feed.load()).committed.records).toBe(20_000 - stopped.committed.records);
  expect([await db.count("low"), await db.count("high")]).toEqual([1000, 19_000]);
  expect(await texts(db, "count(DISTINCT id), min(id), max(id)", "FROM t")).toEqual([["20000", "0", "19999"]]);
});

test("state starts over with each reload", async () => {
  const db = await databaseWith();
  const source = new MemorySource({
    format: json(t.record({ id: t.int32() })),
    records: lines([...ids(0, 1500), ...ids(0, 1500)]),
  });
  const program = pipeline(
    "once",
    (p) => void p.from(source).dedupe("seen", ["id"]).to(postgres(db.url).table("t", REPLACE)),
  );
  const state = scratchFolder();
  for (let run = 0; run < 2; run++)
    expect(done(await start(program, { ...SMALL, state }).outcome).committed.rows).toBe(1500);
  expect([await db.count("t"), await db.count("onceflow.segments")]).toEqual([1500, 0]);
});

test("a table that others refer to is replaced as long as their keys come back", async () => {
  const db =
    await databaseWith(`CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'old'), (2, 'old');
    CREATE TABLE own (id int REFERENCES t ON DELETE CASCADE); CREATE TABLE facts (id int REFERENCES t); INSERT INTO facts VALUES (1)`);
  done(await reload(db, { own: [{ id: 3 }], t: [{ id: 1, v: "new" }, { id: 3 }] }));
  expect(await reload(db, { own: [{ id: 3 }], t: [{ id: 3 }] })).toMatchObject({
    error: { code: "REPLACE_REFERRED_TO" },
  });
  const alone = await feedFor(db, { t: REPLACE });
  await reset(alone.program);
  expect(await alone.run({ t: [{ id: 1 }] })).toMatchObject({ error: { kind: "usage", code: "REPLACE_CASCADES" } });
  expect(await texts(db, "id, v")).toEqual([
    ["1", "new"],
    ["3", null],
  ]);
});

describe("the old rows stay", () => {
  const OLD = "CREATE TABLE t (id int CHECK (id >= 0)); CREATE TABLE other (id int); INSERT INTO t VALUES (1)";

  test("if the input is empty, all refused, endless, or also feeds another mode", async () => {
    const db = await databaseWith(OLD);
    expect(await reload(db, { t: [] })).toMatchObject({ error: { code: "REPLACE_EMPTY" } });
    expect(await reload(db, { t: [{ id: -1 }] })).toMatchObject({
      error: { code: "FLOOD", message: like(/1 of 1.*check/) },
    });
    const feed = await feedFor(db, { t: REPLACE });
    expect(await feed.run({ t: ids(0, 1) }, { until: "follow" })).toMatchObject({ error: { code: "RELOAD_ENDLESS" } });
    expect(await feed.run({ t: ids(-1500, 0) }, { maxRejected: 0.5 })).toMatchObject({ error: { code: "FLOOD" } });
    const mixed = await feedFor(db, { t: REPLACE, other: { mode: "append" } });
    expect(await mixed.run()).toMatchObject({ error: { code: "RELOAD_MIXED" } });
    expect(await texts(db, "id")).toEqual([["1"]]);
  });

  test("if the pipeline has appended part of the input, until it is reset", async () => {
    const db = await databaseWith(OLD);
    await (await feedFor(db, { t: { mode: "append" } })).load({ t: ids(2, 4) });
    const feed = await feedFor(db, { t: REPLACE });
    expect(await feed.run({ t: ids(2, 5) })).toMatchObject({ error: { code: "MODE_CHANGED" } });
    expect(await reset(feed.program)).toMatchObject({ applied: true });
    await feed.load();
    expect(await texts(db, "id")).toEqual([["2"], ["3"], ["4"]]);
  });
});

test("kills while it fills, inside the swap and at its commit neither skip nor double a row", {
  timeout: 180_000,
}, async () => {
  const ROWS = 60_000;
  const db = await databaseWith(`CREATE TABLE t (id int CHECK (id % 10000 <> 9), pad text); INSERT INTO t VALUES (-1);
    CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(TG_ARGV[0]::int); RETURN NULL; END';
    CREATE TRIGGER inside AFTER DELETE ON t EXECUTE FUNCTION gate(1)`);
  const cwd = scratchFolder();
  const path = join(cwd, "rows.jsonl");
  writeFileSync(path, `${lines(ids(0, ROWS).map(({ id }) => ({ id, pad: "x".repeat(60) }))).join("\n")}\n`);
  const load = () =>
    startCli(["load", path, db.url, "--table", "t", "--mode", "replace", "--checkpoint-every", "10ms"], { cwd });
  const gates = await session(db);
  const killAtGate = async (gate: number, running = load()) => {
    const waiting = `SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = ${gate} AND NOT granted
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`;
    await until(`gate ${gate}`, async () => (await gates.query(waiting)).rowCount, 60_000);
    await running.stop("SIGKILL");
  };
  const summary = () => texts(db, "count(*), count(DISTINCT id), min(id)", "FROM t");
  const whole = [[`${ROWS - 6}`, `${ROWS - 6}`, "0"]];

  await gates.query("SELECT pg_advisory_lock(1), pg_advisory_lock(2)");
  const first = load();
  const decided = async () =>
    (await db.count("onceflow.ledger")) && (await db.query("SELECT FROM onceflow.ledger WHERE epoch > 0")).length;
  await until("a checkpoint", decided, 60_000);
  await first.stop("SIGKILL");
  await killAtGate(1);
  expect(await summary()).toEqual([["1", "1", "-1"]]);

  // This gate is inside COMMIT, which goes through after its client has died. The swap has made all checks immediate.
  await db.query(`CREATE CONSTRAINT TRIGGER committing AFTER INSERT ON onceflow.history
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION gate(2);
    CREATE FUNCTION defer() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN SET CONSTRAINTS ALL DEFERRED; RETURN NULL; END';
    CREATE TRIGGER defer BEFORE INSERT ON onceflow.history EXECUTE FUNCTION defer()`);
  await gates.query("SELECT pg_advisory_unlock(1)");
  await killAtGate(2);
  await gates.query("SELECT pg_advisory_unlock(2)");
  await until("the swap", async () => (await db.count("t")) > 1, 20_000);
  expect([await summary(), await db.count("onceflow.dead_letters")]).toEqual([whole, 6]);

  expect((await load().ended).code).toBe(3);
  expect([await summary(), await db.count("onceflow.dead_letters")]).toEqual([whole, 6]);
  expect(await sideTables(db)).toEqual([]);
});
