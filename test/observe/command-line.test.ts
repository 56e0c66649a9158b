import { execFile } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify, stripVTControlCharacters } from "node:util";
import pg from "pg";
import { describe, expect, it } from "vitest";
import { parseBreak } from "../../src/cli/observe/commands.ts";
import { shellQuoted } from "../../src/cli/text.ts";
import { folderWith, lines, workspace } from "../cli/workspace.ts";
import { CLI, type CliProcess, runCli, startCli } from "../support/cli.ts";
import { scratchDatabase } from "../support/database.ts";
import { kafkaProducer, lacksKafka, scratchTopic } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { lacks } from "../support/programs.ts";
import { releaseAfterTest } from "../support/scratch.ts";
import { probing } from "./watching.ts";

const PIPELINE = fileURLToPath(new URL("slow-pipeline.ts", import.meta.url));
const ids = (from: number, to: number) => lines(...Array.from({ length: to - from }, (_, i) => ({ id: from + i })));

async function slow(count: number, more: Record<string, string> = {}) {
  const cwd = folderWith({ calls: "" });
  const db = await scratchDatabase();
  const env = { ROWS: String(count), TARGET: db.url, CALLS: join(cwd, "calls"), ...more };
  return { cwd, db, env, calls: () => statSync(env.CALLS).size };
}

async function addressIn(run: CliProcess, code: string): Promise<URL> {
  return new URL(/http:[^\s,]+/.exec((await run.logged((line) => line.code === code)).message)?.[0] ?? "");
}

function asking(url: URL) {
  const headers = { authorization: `Bearer ${url.hash.replace("#token=", "")}` };
  return async (name: string, body = {}) =>
    (await fetch(new URL(`api/${name}`, url), { method: "POST", headers, body: JSON.stringify(body) })).json();
}

describe("the debugger", () => {
  it("pauses within a few rows of a slow batch, holds no lock, and is exact after a kill", async () => {
    const { cwd, db, env, calls } = await slow(10_000, { SLOW_UNTIL: "10000" });
    const run = startCli(["run", PIPELINE, "--ui", "--workers", "1"], { cwd, env });
    const url = await addressIn(run, "DASHBOARD");
    const ask = asking(url);
    const { steps } = await until("the bottleneck", async () => {
      const view = await ask("run");
      return view.bottleneck && view.bottleneck.node === view.steps[1].node && view.steps.at(-1).taken > 0 && view;
    });
    expect(steps[1].taken).toBeLessThan(10_000);

    const { stops } = await ask("debug", { do: "pause" });
    expect(stops).toMatchObject([{ place: expect.stringContaining(" of ") }]);
    const stoppedAt = calls();
    expect(stoppedAt).toBeLessThan(10_000);
    const debug = async (...words: string[]) => (await runCli(["debug", url.href, ...words])).stdout;
    await debug("break", "all", "if", "id", "=", String(stoppedAt + 50));
    expect(calls()).toBe(stoppedAt);
    await ask("debug", { do: "resume" });
    expect(await debug("wait")).toContain(
      `Breakpoint 1 before all, row ${(stoppedAt + 51).toLocaleString("en")} of 10,000`,
    );
    expect(calls()).toBe(stoppedAt + 51);

    const open =
      "SELECT count(*)::int FROM pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL";
    await until("an open transaction", async () => (await db.query(open))[0].count > 0);
    await db.query("BEGIN; LOCK TABLE rows, counts IN ACCESS EXCLUSIVE MODE NOWAIT; COMMIT");
    await run.stop("SIGKILL");
    expect(await runCli(["run", PIPELINE], { cwd, env: { ...env, SLOW_UNTIL: "0" } })).toMatchObject({ code: 0 });
    const audit = `SELECT count(*)::int AS rows, count(DISTINCT id)::int AS ids,
      (SELECT array[count(*), max(n)]::int[] FROM counts) AS counts FROM rows`;
    expect(await db.query(audit)).toEqual([{ rows: 10_000, ids: 10_000, counts: [10_000, 1000] }]);
  });

  it("takes commands from standard input, and lets the run go when that ends", async () => {
    const { cwd, db, env } = await slow(30);
    const args = [CLI, "run", PIPELINE, "--break", "counts if key = 3", "--workers", "2"];
    const running = promisify(execFile)(process.execPath, args, { cwd, env: { ...process.env, ...env } });
    running.child.stdin?.end("wait\ncontinue\nwait\nstpe\nbreak counts if kye = 1\nclear 7\nstep\n");
    const { stdout } = await running;
    expect(stdout).toMatch(/before counts.*\n {2}row {3}\{"key":3\}\n {2}key {3}\{ key: 3 \}\n {2}state Nothing yet/);
    for (const text of [
      "state { n: 1n }",
      '"stpe" is no command',
      'no field "kye"',
      "no breakpoint 7",
      'gave {"key":3,"n":2}',
    ])
      expect(stdout).toContain(text);
    expect(await db.count("counts")).toBe(30);
  });

  it.skipIf(lacks("script"))("keeps its prompt below all else in a terminal, and ends at Ctrl-C", async () => {
    const { cwd, load } = await workspace({ "in.jsonl": lines({ note: "\x1b[31m\nred" }) });
    const command = [process.execPath, CLI, "load", ...load, "--follow", "--debug"].map(shellQuoted).join(" ");
    const env = { ...process.env, TERM: "xterm" };
    const running = promisify(execFile)("script", ["-qec", `exec ${command}`, "/dev/null"], { cwd, env });
    releaseAfterTest(() => running.child.kill("SIGKILL"));
    let written = "";
    running.child.stdout?.on("data", (text) => {
      written += text;
    });
    await until("the row", () => written.includes("Paused before"));
    running.child.stdin?.write("\x03");
    await running;
    const screen = written.split("\r\n").map((line) => stripVTControlCharacters(line.split("\r").at(-1) ?? ""));
    expect(screen.filter((line) => line.includes("debug>"))).toEqual([]);
    expect(screen.join("\n")).toMatch(/^Starting .*^ {2}row {3}\{"note":"\\u001b\[31m\\nred"\}$.*1 row written/ms);
  });

  it.each([
    ["filter(a, b)", undefined],
    ["s if a.b>=-1.5", { field: "a.b", comparison: ">=", value: "-1.5" }],
    ["s if 'the name' == ' x if y = '", { field: "the name", comparison: "=", value: " x if y = " }],
    ["s if note contains a=b", { field: "note", comparison: "contains", value: "a=b" }],
    ["s if note = it is null", { field: "note", comparison: "=", value: "it is null" }],
    ["s if note is not null", { field: "note", comparison: "is not null", value: undefined }],
  ])("reads the breakpoint %s", (text, when) => expect(parseBreak(text).when).toEqual(when));
});

it("fails /healthz only while a worker hangs in one row", async () => {
  const { cwd, env, calls } = await slow(2000, { SLOW_UNTIL: "1500", HANG_AT: "1500" });
  const run = startCli(["run", PIPELINE, "--follow", "--metrics", "0", "--hung-after", "1s"], { cwd, env });
  const { probe } = probing((await addressIn(run, "METRICS")).origin);
  await until("the hang", async () => (await probe("/healthz")) === 503);
  expect(calls()).toBe(1500);
  await until("its end", async () => (await probe("/healthz")) === 200);
});

it("exports by the OTEL variables, and no password", async () => {
  const received = new Map<string | undefined, string>();
  const collector = createServer(async (request, response) => {
    received.set(request.url, (received.get(request.url) ?? "") + (await request.toArray()).join(""));
    response.end("{}");
  });
  await once(collector.listen(0, "127.0.0.1"), "listening");
  releaseAfterTest(() => collector.close());
  const { cwd, db, load } = await workspace({ "in.jsonl": ids(0, 5) });
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collector.address().port}`,
    OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
    OTEL_SERVICE_NAME: "billing",
  };
  expect(await runCli(["load", ...load], { cwd, env })).toMatchObject({ code: 0 });
  expect([...received.keys()].sort()).toEqual(["/v1/metrics", "/v1/traces"]);
  expect(received.get("/v1/metrics")).toMatch(/"billing".*"onceflow_committed_rows".*?"asDouble":5/);
  expect(received.get("/v1/traces")).toContain('"onceflow.checkpoint"');
  expect([...received.values()].join()).not.toContain(db.name);
});

it.skipIf(lacksKafka())(
  "tells of retention, a blocking backend and an error, and stays live through them",
  async () => {
    const HOUR = 3_600_000;
    const topic = await scratchTopic({ config: { "retention.ms": String(10 * HOUR) } });
    const producer = await kafkaProducer();
    const send = (id: number, age = 0) =>
      producer.send({ topic: topic.name, messages: [{ value: `{"id":${id}}`, timestamp: String(Date.now() - age) }] });
    const { db, start, run: command } = await workspace();
    await db.query("CREATE TABLE t (id int)");
    const load = [topic.url, db.url, "--table", "t"];
    const run = start("load", ...load, "--metrics", "0", "--checkpoint-every", "100ms");
    const { probe, metric } = probing((await addressIn(run, "METRICS")).origin);
    await send(1);
    await until("a row", () => metric("committed_rows_total"));
    expect(await until("retention", () => metric("retention_left_seconds"))).toBeCloseTo(36_000, -3);
    expect([await probe("/healthz"), await probe("/readyz")]).toEqual([200, 200]);

    const other = new pg.Client(db.url).on("error", () => {});
    await other.connect();
    releaseAfterTest(() => other.end());
    const { pid } = (await other.query("SELECT pg_backend_pid() AS pid")).rows[0];
    await other.query("BEGIN; LOCK TABLE t IN SHARE MODE");
    await send(2, 4 * HOUR);
    expect(await until("the blocker", () => metric("blocking_backend_pid"))).toBe(pid);
    const blocked = JSON.parse((await command("status", ...load, "--json")).stdout);
    expect(blocked).toMatchObject({ blockers: [{ pid }], error: null, checkpointAgeSeconds: expect.any(Number) });
    expect(blocked.retention[0].secondsLeft).toBeCloseTo(6 * 3600, -3);

    const full = "BEGIN RAISE 'no room' USING ERRCODE = 'disk_full'; END";
    await other.query(`CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$${full}$$;
    CREATE TRIGGER fail BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION fail(); COMMIT`);
    await until("the error", () => metric("error"));
    expect([await probe("/healthz"), await probe("/readyz")]).toEqual([200, 503]);
    expect((await command("status", ...load)).stdout).toMatch(/in 6 hours.*Current error: POSTGRES_\w+, .*no room/s);

    await other.query("DROP TRIGGER fail ON t");
    await until("readiness", async () => (await probe("/readyz")) === 200);
    expect([await metric("error"), await metric("blocking_backend_pid"), await db.count("t")]).toEqual([0, 0, 2]);
    expect((await command("status", ...load)).stdout).not.toContain("error");
  },
);

it.skipIf(lacksKafka())(
  "keeps its shards through a pause that outlasts the session, and sees the lag grow",
  async () => {
    const topic = await scratchTopic({ partitions: 2 });
    const producer = await kafkaProducer();
    const { db, start } = await workspace();
    await db.query("CREATE TABLE t (id int)");
    const run = start("load", topic.url, db.url, "--table", "t", "--shards", "2", "--session-timeout", "6s", "--ui");
    const url = await addressIn(run, "DASHBOARD");
    const { probe, metric } = probing(url.origin);
    await until(
      "both shards",
      async () => (await metric("shard_held", 'shard="1"')) && (await probe("/readyz")) === 200,
    );
    await runCli(["debug", url.href, "pause"]);
    const changes = () => run.logs.filter(({ event }) => ["shards", "started", "recovering"].includes(event)).length;
    const before = changes();
    // Once the workers' queue is full of these, the source is no longer read.
    for (let id = 0; id < 14; id++, await sleep(500)) {
      const messages = [0, 1].map((partition) => ({ partition, value: `{"id":${2 * id + partition}}` }));
      await producer.send({ topic: topic.name, messages });
    }
    expect(await metric("lag_records", `shard="1",source="kafka:${topic.name}"`)).toBeGreaterThan(0);
    expect([changes(), await db.count("t"), await probe("/readyz")]).toEqual([before, 0, 200]);
    const { stops } = await asking(url)("debug", { do: "show" });
    expect(stops.map(({ row }) => row).sort()).toEqual(['{"id":0}', '{"id":1}']);
    await runCli(["debug", url.href, "quit"]);
    await until("the rows", async () => (await db.count("t")) === 28);
    await until("both shards' rows", async () => (await asking(url)("run")).steps.at(-1).taken === 28);
    expect(await asking(url)("letters")).toMatchObject({ count: 0 });
    expect(changes()).toBe(before);
  },
);
