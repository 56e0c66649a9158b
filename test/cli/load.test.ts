import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { freePort } from "../../src/testing/services/server.ts";
import { runCli } from "../support/cli.ts";
import { lacksKafka, scratchTopic } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { lines, workspace } from "./workspace.ts";

test("creates a table, resumes, and then adds and widens columns", async () => {
  const { run, load, db, cwd } = await workspace({ "in.jsonl": lines({ id: 1, code: 7 }) });
  const first = await run("load", ...load);
  expect(first.summary, first.stderr).toMatchObject({ outcome: "done", records: 1, rows: 1, exitCode: 0 });
  expect(first.logs.map(({ event }) => event)).toEqual(expect.arrayContaining(["started", "checkpoint", "summary"]));
  expect(first.logs.length).toBe(first.stderr.trim().split("\n").length);
  expect(first.stdout).toBe("");
  expect((await run("load", ...load)).summary?.message).toContain("nothing new");

  appendFileSync(join(cwd, "in.jsonl"), lines({ id: 2, code: "x", ok: true }));
  expect((await run("load", ...load)).code).toBe(0);
  expect(await db.query("SELECT * FROM t ORDER BY id")).toEqual([
    { id: "1", code: "7", ok: null },
    { id: "2", code: "x", ok: true },
  ]);
});

test.each([
  { flags: [], code: 3, rows: [{ id: 1 }] },
  { flags: ["--new-fields", "ignore"], code: 0, rows: [{ id: 1 }, { id: 2 }] },
  {
    flags: ["--new-fields", "add"],
    code: 0,
    rows: [
      { id: 1, extra: null },
      { id: 2, extra: "x" },
    ],
  },
])("a new field for the user's own table, with $flags", async ({ flags, code, rows }) => {
  const { run, load, db } = await workspace({ "in.jsonl": lines({ id: 1 }, { id: 2, extra: "x" }) });
  await db.query("CREATE TABLE t (id int)");
  const result = await run("load", ...load, ...flags);
  expect(result.code, result.stderr).toBe(code);
  expect(await db.query("SELECT * FROM t ORDER BY id")).toEqual(rows);
  expect(result.summary?.message.includes("--new-fields")).toBe(code === 3);
});

test("the summary's query finds the dead letters, and record text cannot steer a terminal", async () => {
  const { run, load, db } = await workspace({ "in.jsonl": lines({ id: 1 }, { id: 2, "\x1b[2J\x9b\u202e": 1 }) });
  await db.query("CREATE TABLE t (id int)");
  const { code, summary, stderr } = await run("load", ...load, "--name", "Ann's load");
  expect(code, stderr).toBe(3);
  expect(stderr.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
  expect(await db.query(/SELECT .*/.exec(summary?.message)?.[0] ?? "")).toMatchObject([
    { origin: expect.stringContaining("in.jsonl:2") },
  ]);
});

test("a terminal gets words, with a record's escapes spelt out", async () => {
  const { load, db, cwd } = await workspace({
    "in.jsonl": lines({ id: 1 }, { id: 2, "\x1b]0;title\x07\x9b": 1 }),
    "terminal.cjs": "process.stderr.isTTY = true;",
  });
  await db.query("CREATE TABLE t (id int)");
  const env = { NODE_OPTIONS: "--require ./terminal.cjs", TERM: "xterm" };
  const { code, stderr, logs } = await runCli(["load", ...load], { cwd, env });
  expect({ code, logs }).toEqual({ code: 3, logs: [] });
  expect(stderr).toMatch(/Done in [\d.]+s: 2 records read, 1 row written, 1 dead letter\./);
  expect(stderr).toContain(String.raw`\u001b]0;title\u0007\u009b`);
});

test("value options reach the decoder and the table", async () => {
  const record = { a: 1700000000000, b: "2024-07-01 12:00:00", c: "01/02/2024", d: 1.256 };
  const { run, load, db } = await workspace({ "in.jsonl": lines(record) });
  await db.query("CREATE TABLE t (a timestamptz, b timestamptz, c date, d numeric(5,2))");
  const flags = "--epoch-unit ms --time-zone Europe/Berlin --date-format dmy --round".split(" ");
  const { code, stderr } = await run("load", ...load, ...flags);
  expect(code, stderr).toBe(0);
  expect(await db.query("SELECT a, b, c::text, d FROM t")).toEqual([
    { a: new Date(1700000000000), b: new Date("2024-07-01T10:00:00Z"), c: "2024-02-01", d: "1.26" },
  ]);
});

test("metadata fills its columns, and a record's own field of that name is refused", async () => {
  const { run, load, db, cwd } = await workspace({ "in.jsonl": lines({ id: 1 }, { id: 2, line: "mine" }) });
  const command = ["load", ...load, "--metadata", "line", "--metadata", "file=from"];
  expect((await run(...command)).summary?.message).toContain("--metadata line=COLUMN");
  appendFileSync(join(cwd, "in.jsonl"), lines({ id: 3 }));
  expect((await run(...command)).code).toBe(0);
  const from = expect.stringContaining("in.jsonl");
  expect(await db.query('SELECT id::int, line::int, "from" FROM t ORDER BY id')).toEqual([
    { id: 1, line: 1, from },
    { id: 3, line: 3, from },
  ]);
});

test("metadata needs its column in the user's own table, in any letter case", async () => {
  const { run, load, db } = await workspace({ "in.jsonl": lines({ id: 1, twice: 5 }) });
  await db.query('CREATE TABLE t (id int, twice int GENERATED ALWAYS AS (id * 2) STORED, "Line" int)');
  const command = ["load", ...load, "--new-fields", "ignore", "--metadata"];
  expect((await run(...command, "file")).summary).toMatchObject({ exitCode: 2, error: { code: "NO_COLUMN" } });
  expect((await run(...command, "line")).code).toBe(0);
  expect(await db.query("SELECT * FROM t")).toEqual([{ id: 1, twice: 2, Line: 1 }]);
});

test("another spelling of the table or the file does not load again", async () => {
  const { run, load, db, cwd } = await workspace({ "in.jsonl": lines({ id: 1 }) });
  await run("load", ...load);
  expect((await run("load", join(cwd, "in.jsonl"), db.url, "--table", "t")).code).toBe(0);
  expect((await run("load", "in.jsonl", db.url, "--table", "PUBLIC.T")).summary?.records).toBe(0);
  expect(await db.count("t")).toBe(1);
});

test("a flood stops the run, unless --max-rejected allows it", async () => {
  const records = Array.from({ length: 2000 }, (_, id) => ({ id: id % 4 ? "x" : id }));
  const { run, load, db } = await workspace({ "in.jsonl": lines(...records) });
  await db.query("CREATE TABLE t (id int)");
  expect(await run("load", ...load)).toMatchObject({ code: 1, summary: { outcome: "failed", rows: 0 } });
  expect(await run("load", ...load, "--max-rejected", "80%")).toMatchObject({ code: 3, summary: { rows: 500 } });
});

test.each(["SIGINT", "SIGTERM"] as const)("%s takes a last checkpoint", async (signal) => {
  const { start, load, db } = await workspace({ "in.jsonl": lines({ id: 1 }) });
  await db.query("CREATE TABLE t (id int)");
  const loader = start("load", ...load, "--follow", "--checkpoint-every", "1h");
  await loader.logged(({ event, records }) => event === "progress" && records === 1);
  expect(await db.count("t")).toBe(0);
  const { code, logs } = await loader.stop(signal);
  expect({ code, ...logs.at(-1) }).toMatchObject({ code: 0, outcome: "stopped", rows: 1 });
  expect(await db.count("t")).toBe(1);
});

test("a second signal ends a run whose last checkpoint is stuck", async () => {
  const { start, load, db } = await workspace({ "in.jsonl": lines({ id: 1 }) });
  await db.query("CREATE TABLE t (id int, slow text DEFAULT pg_sleep(60)::text)");
  const loader = start("load", ...load);
  const sleeping = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
  await until("the swap", async () => (await db.query(sleeping)).length);
  loader.child.kill("SIGINT");
  await loader.logged(({ event }) => event === "stopping");
  await sleep(400);
  expect((await loader.stop("SIGINT")).code).toBe(130);
});

test("a copy that is replaced exits with 4", async () => {
  const { start, load, db, cwd } = await workspace({ "in.jsonl": lines({ id: 1 }) });
  const older = start("load", ...load, "--follow");
  await until("the first row", () => db.count("t"));
  await start("load", ...load, "--follow").logged(({ event }) => event === "started");
  appendFileSync(join(cwd, "in.jsonl"), lines({ id: 2 }));
  const { code, stderr } = await older.ended;
  expect(code, stderr).toBe(4);
});

test("a wrong password, a closed port and a missing file are named, with no secret", async () => {
  const { db, cwd } = await workspace({ "in.jsonl": lines({ id: 1 }) });
  const urlWith = (parts: object) => Object.assign(new URL(db.url), { password: "s3cret" }, parts).href;
  const closed = urlWith({ hostname: "127.0.0.1", port: await freePort() });
  for (const [source, target, expected] of [
    ["in.jsonl", urlWith({ username: "nobody_here" }), /nobody_here/],
    ["in.jsonl", urlWith({ password: "" }), /asks for a password. Set PGPASSWORD/],
    ["in.jsonl", closed, /127\.0\.0\.1.*Check the address.*--connect-timeout/],
    ["typo.jsonl", db.url, /typo\.jsonl/],
  ] as const) {
    const { code, stderr, logs } = await runCli(
      ["load", source, target, "--table", "t", "--connect-timeout", "300ms"],
      { cwd, env: { PGPASSWORD: undefined } },
    );
    expect([1, 2]).toContain(code);
    expect(logs.at(-1)?.error.message).toMatch(expected);
    expect(stderr).not.toContain("s3cret");
  }
});

test("change events that are loaded as plain JSON are pointed to their format", async () => {
  const { db, run, load } = await workspace({ "in.jsonl": lines({ before: null, after: { id: 1 }, op: "c" }) });
  await db.query("CREATE TABLE t (id bigint)");
  expect((await run("load", ...load)).summary?.message).toContain("pass --format debezium");
});

describe.skipIf(lacksKafka())("from Kafka", () => {
  test("--start-at latest skips what was there, and metadata and the group are kept", async () => {
    const [{ run, db }, topic] = await Promise.all([workspace(), scratchTopic()]);
    const source = `kafka://127.0.0.1:${await freePort()},${topic.brokers[0]}/${topic.name}`;
    const flags = `--table t --until-end --start-at latest --group ${topic.name} --metadata key --metadata offset=at`;
    await topic.produce(['{"id":1}']);
    const first = await run("load", source, db.url, ...flags.split(" "));
    expect(first.summary, first.stderr).toMatchObject({ exitCode: 0, records: 0, pipeline: `${topic.name}:t` });
    await topic.produce([{ key: "k", value: '{"id":2}' }]);
    expect((await run("load", source, db.url, ...flags.split(" "))).code).toBe(0);
    expect(await db.query("SELECT id, key, at FROM t")).toEqual([{ id: "2", key: "k", at: "1" }]);
    expect(await topic.committed(topic.name)).toEqual([2]);
  });
});
