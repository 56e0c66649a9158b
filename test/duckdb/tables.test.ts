import { existsSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { json, pipeline, reset, resolve, status, t } from "../../src/index.ts";
import { deadLetters, discardDeadLetters, replayDeadLetters } from "../../src/runtime/dead-letters.ts";
import { describeTables } from "../../src/sinks/duckdb/describe.ts";
import { duckdb, withLibrary } from "../../src/sinks/duckdb/duckdb.ts";
import { MemorySource } from "../../src/testing/memory-source.ts";
import { done, ids, lines, start } from "../postgres/loader.ts";
import { all } from "../postgres/sink.ts";
import { until } from "../support/poll.ts";
import { DuckFile, NEVER } from "./file.ts";

test("a table of Onceflow's gains and widens columns, its key too, and loses no digit", async () => {
  const file = new DuckFile();
  const { load } = file.loader({ mode: "upsert", key: ["id"] }, "shop.Order");
  await load(['{"id":1,"n":9007199254740993,"d":1.5,"at":"2024-05-01T10:00:00.5Z","x":null,"a\\"b":true}']);
  expect(await file.types("shop.order")).toEqual([
    "id BIGINT",
    "n BIGINT",
    "d DECIMAL(18,6)",
    "at TIMESTAMP WITH TIME ZONE",
    "x VARCHAR",
    'a"b BOOLEAN',
  ]);
  await file.query("CREATE INDEX by_n ON shop.order (n)");
  await load(['{"id":"b","n":0.5,"d":1e-20,"at":"soon","x":7,"more":[1]}']);
  expect(await file.types("shop.order")).toEqual([
    "id VARCHAR",
    "n DECIMAL(38,18)",
    "d DECIMAL(38,20)",
    "at VARCHAR",
    "x BIGINT",
    'a"b BOOLEAN',
    "more JSON",
  ]);
  await load([`{"id":"b","d":${"9".repeat(30)}}`]);
  expect(await file.rows("SELECT * REPLACE (rtrim(n::text, '0') AS n) FROM shop.order ORDER BY id")).toEqual([
    "1|9007199254740993.|1.5|2024-05-01T10:00:00.5Z|null|true|null",
    `b|0.5|${"9".repeat(30)}|soon|7|null|[1]`,
  ]);
  expect(await file.rows("SELECT index_name FROM duckdb_indexes()")).toEqual(["by_n"]);
});

test("a user's table keeps its defaults, sequences and comment, and a field with no column is refused", async () => {
  const file = await DuckFile.with(`CREATE SCHEMA s; USE onceflow_file.s; CREATE SEQUENCE q;
    CREATE TABLE t (n int PRIMARY KEY DEFAULT nextval('q'), tier text DEFAULT 'basic', g int AS (n + 1)); COMMENT ON TABLE t IS 'Mine'`);
  await file.loader({}, "s.t").load([{ tier: null }, {}, { TIER: "" }, { g: 1 }, { other: 1 }]);
  expect(await file.rows("FROM s.t")).toEqual(["1|null|2", "2|basic|3", "3||4"]);
  expect(await file.letters()).toEqual([
    expect.stringMatching(/^3\|.*generated/),
    expect.stringMatching(/^4\|.*--new-fields/),
  ]);
  expect(await file.rows("SELECT comment FROM duckdb_tables() WHERE table_name = 't'")).toEqual([
    expect.stringMatching(/^Mine /),
  ]);
});

test("parents go in before their children", async () => {
  const file = await DuckFile.with("CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (id int REFERENCES p (id))");
  const source = new MemorySource({ format: json(t.record({ id: t.int32() })) });
  source.append(lines(ids(0, 3)));
  const program = pipeline("family", (p) => {
    const rows = p.from(source);
    rows.to(duckdb(file.path).table("c"));
    rows.filter(["id"], ({ id }) => id !== 1).to(duckdb(file.path).table("p"));
  });
  done(await start(program).outcome);
  expect(await file.rows("FROM c")).toEqual(["0", "2"]);
  expect(await file.letters()).toEqual(['1|The foreign key ("id") of main.c refers to no row of main.p.']);
});

test("a reload shows only at its end, outlasts a stop and a wider column, and refuses late with origins", async () => {
  const file = new DuckFile();
  await file.loader().load(['{"id":0,"d":0.5}']);
  await file.query("CREATE UNIQUE INDEX one ON t (id); CREATE VIEW v AS FROM t");
  const { program, load, run } = file.loader({ mode: "replace" });
  const stopper = new AbortController();
  const settings = { name: "reload" };
  const many = [`{"id":1,"d":1e-18}`, ...ids(1, 6000)];
  const onEvent = ({ kind }: { kind: string }) => kind === "checkpoint" && stopper.abort();
  expect((await run(many, { ...settings, checkpointBytes: 1, signal: stopper.signal, onEvent })).kind).toBe("stopped");
  expect(await file.rows("SELECT id FROM v")).toEqual(["0"]);
  await load([`{"id":-1,"d":${"1".repeat(21)}}`], settings);
  expect(await file.rows("SELECT count(*), list(d ORDER BY id) FILTER (d IS NOT NULL) FROM v")).toEqual([
    `6000|[${"1".repeat(21)}, 0.000000000000000001]`,
  ]);
  expect(await file.letters()).toEqual([expect.stringMatching(/^1\|Another row/)]);
  expect((await status(program, settings)).entry?.positions).toEqual({});
});

test("a reload with no good record keeps the old rows", async () => {
  const file = await DuckFile.with("CREATE TABLE t (id int CHECK (id > 0)); INSERT INTO t VALUES (1)");
  expect(await file.loader({ mode: "replace" }).run([{ id: 0 }])).toMatchObject({ error: { code: "FLOOD" } });
  expect(await file.rows()).toEqual(["1"]);
});

test("dead letters are listed, corrected, replayed and discarded", async () => {
  const file = await DuckFile.with("CREATE TABLE t (id int CHECK (id > 0))");
  const { program, load } = file.loader();
  const options = { state: file.folder };
  await load([{ id: 1 }, { id: -1 }, { id: -2 }, "\0broken"]);
  const [first, second, third] = await all(deadLetters(program, { ...options, reason: "" }));
  expect([first, second, third].map(({ payload }) => Buffer.from(payload).toString())).toEqual([
    '{"id":-1}',
    '{"id":-2}',
    "\0broken",
  ]);
  expect((await status(program, options)).deadLetters.count).toBe(3);
  const corrections = [{ id: first.id, payload: Buffer.from('{"id":5}') }, { id: second.id }];
  await replayDeadLetters(program, { ...options, corrections, maxRejected: 1 });
  expect(await file.rows()).toEqual(["1", "5"]);
  expect((await all(deadLetters(program, { ...options, since: first.at }))).map(({ id }) => id)).toEqual([
    second.id,
    third.id,
  ]);
  await discardDeadLetters(program, { ...options, ids: [third.id], confirm: true });
  expect(await file.letters()).toEqual([expect.stringMatching(/^2\|The row fails CHECK/)]);
});

test("a table that was made again stops the run until it is resolved, and reset starts over", async () => {
  const file = await DuckFile.with("CREATE TABLE t (id int)");
  const { program, load, run } = file.loader();
  await load(ids(0, 2));
  await file.query("DROP TABLE t; CREATE TABLE t (id int)");
  expect(await run(ids(2, 3))).toMatchObject({ kind: "conflict", conflicts: [{ code: "TARGET_REPLACED" }] });
  await resolve(program, { confirm: true, state: file.folder });
  await load([]);
  expect(await reset(program, { state: file.folder })).toMatchObject({ applied: false, occupied: ["t"] });
  await reset(program, { confirm: true, state: file.folder });
  await load([]);
  expect(await file.rows()).toEqual(["2", "0", "1", "2"]);
});

test("a column that is narrowed during a run rounds nothing", async () => {
  const file = await DuckFile.with("CREATE TABLE t (d decimal(12,2))");
  const source = new MemorySource({ format: json(t.record({ d: t.decimal() })) });
  const program = pipeline("altered", (p) => p.from(source).to(duckdb(file.path).table("t")));
  const running = start(program, { until: "follow" });
  await until("the start", () => running.events.some(({ kind }) => kind === "started"));
  await file.query("ALTER TABLE t ALTER d TYPE decimal(12,1)");
  source.append(['{"d":0.25}', '{"d":0.5}']);
  await running.reported("DUCKDB_TABLE_ALTERED");
  await until("the rows", async () => (await file.rows()).length > 0);
  await running.stop();
  expect(await file.rows()).toEqual(["0.5"]);
});

test("what cannot work is refused, and looking creates no file", async () => {
  const file = new DuckFile();
  expect((await status(file.loader().program, { state: file.folder })).entry).toBeUndefined();
  expect(existsSync(file.path)).toBe(false);
  await file.query(
    "CREATE TABLE t (id int PRIMARY KEY, b int); CREATE TABLE c (id int REFERENCES t (id)); CREATE VIEW v AS FROM t",
  );
  const codeOf = async (loader: ReturnType<DuckFile["loader"]>) => (await loader.run([{ id: 1 }])).error?.code;
  expect(await codeOf(file.loader({}, "v"))).toBe("DUCKDB_UNFIT_TARGET");
  expect(await codeOf(file.loader({}, "onceflow.ledger"))).toBe("BAD_TABLE_NAME");
  expect(await codeOf(file.loader({ mode: "upsert", key: ["b"] }))).toBe("BAD_KEY");
  expect(await codeOf(file.loader({ mode: "replace" }))).toBe("DUCKDB_REFERRED_TO");
  expect(() => duckdb(file.path).table("t", { mode: "upsert", waitForParents: true })).toThrow(/waitForParents/);
  const other = new DuckFile();
  writeFileSync(other.path, "id\n1\n");
  expect(await codeOf(other.loader())).toBe("DUCKDB_CANNOT_OPEN");
  const missing = Object.assign(new Error("Cannot find package"), { code: "ERR_MODULE_NOT_FOUND" });
  await expect(withLibrary(() => Promise.reject(missing))).rejects.toThrow("npm install @duckdb/node-api");
});

test("DuckDB can neither fetch an extension nor reach another file", async () => {
  const settings = ["autoinstall_known_extensions", "autoload_known_extensions", "enable_external_access"];
  const sql = `SELECT ${settings.map((name) => `current_setting('${name}')`)}`;
  expect(await new DuckFile().rows(sql)).toEqual(["false|false|false"]);
});

test("a list of numbers is described as such, so that no format takes base64 for one", async () => {
  const file = await DuckFile.with("CREATE TABLE t (a DECIMAL(9,2)[], b INT[2][], c TEXT[], d JSON, e DECIMAL(9,2))");
  const [table] = await describeTables(file.path, ["t"], NEVER);
  expect(table?.schema.filter(({ toNumbers }) => toNumbers).map(({ name }) => name)).toEqual(["a", "b"]);
});
