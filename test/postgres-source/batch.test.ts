import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { expect, test } from "vitest";
import {
  clearStaged,
  load,
  pipeline,
  postgres,
  postgresSource,
  type RunEvent,
  reset,
  resolve,
  run,
  runStaged,
  runWorkflow,
  type Source,
  t,
  workflow,
} from "../../src/index.ts";
import { Debugger } from "../../src/runtime/probes/debugger.ts";
import { Probe } from "../batch/probe.ts";
import { type Database, scratchDatabase } from "../support/database.ts";
import { until } from "../support/poll.ts";
import { releaseAfterTest, scratchFolder } from "../support/scratch.ts";

const sumOf = (db: Database, table: string) => db.query(`SELECT count(*), sum(hashtext(x::text)) FROM ${table} x`);

function copying(from: Database, to: Database, { key, mode }: { key?: string[]; mode?: "replace" } = {}) {
  return load("copy", {
    source: { kind: "postgres", url: from.url, table: "a", key },
    target: to.url,
    table: "b",
    mode,
  });
}

/** Stops a run after its first checkpoint, which holds a part of the rows, and then changes the source's first row. */
async function stoppedMidway(how: typeof run, mode?: "replace") {
  const [db, state, stop] = [await scratchDatabase(), scratchFolder(), new AbortController()];
  await db.query(`CREATE TABLE a AS SELECT id, repeat('x', 4000) AS pad FROM generate_series(1, 2500) id;
    CREATE TABLE before AS TABLE a`);
  const program = copying(db, db, { mode });
  const onEvent = (event: RunEvent) => event.kind === "checkpoint" && event.run.records > 0 && stop.abort();
  const outcome = await how(program, { state, checkpointBytes: 1024 * 1024, signal: stop.signal, onEvent });
  expect(outcome).toMatchObject({ kind: "stopped" });
  expect(outcome.committed.records).toBeLessThan(2500);
  await db.query("UPDATE a SET pad = 'changed' WHERE id = 1");
  return { db, state, program };
}

const copiesIn = (state: string) =>
  (readdirSync(state, { recursive: true }) as string[]).filter((file) => /\.snapshot\./.test(file));

test("a damaged copy of a snapshot is fetched again from the lead", async () => {
  const { db, state, program } = await stoppedMidway(run);
  const path = join(state, copiesIn(state)[0]);
  const bytes = readFileSync(path);
  writeFileSync(path, bytes.fill("y", bytes.length - 100, bytes.length - 99));
  expect(await run(program, { state })).toMatchObject({ kind: "done" });
  expect(await sumOf(db, "b")).toEqual(await sumOf(db, "before"));
});

test("a reset deletes the copy and the deposit", async () => {
  const { db, state, program } = await stoppedMidway(run);
  await reset(program, { state, confirm: true });
  expect([copiesIn(state), await db.count("onceflow.segments")]).toEqual([[], 0]);
});

test.for([
  ["staged", "streamed"],
  ["streamed", "staged"],
] as const)("begun %s, a snapshot is finished %s with no state folder", async ([first, then]) => {
  const ways = { staged: runStaged, streamed: run };
  const { db, state, program } = await stoppedMidway(ways[first]);
  rmSync(state, { recursive: true });
  expect(await ways[then](program, { state })).toMatchObject({ kind: "done" });
  expect(await sumOf(db, "b")).toEqual(await sumOf(db, "before"));
});

const Padded = t.record({ id: t.int32(), pad: t.string() });

test("a source's stage that has lost its copy reads a new snapshot", async () => {
  const [db, state, probe] = [await scratchDatabase(), scratchFolder(), new Probe()];
  await db.query("CREATE TABLE a AS SELECT id, repeat('x', 4000) AS pad FROM generate_series(1, 1500) id");
  const inner = postgresSource({ url: db.url, table: "a", row: Padded });
  const connect: Source["connect"] = async (context) => {
    const session = await inner.connect(context);
    return {
      ...session,
      async *read(from) {
        for await (const event of session.read(from)) if (event.kind !== "piece" || probe.pass("piece")) yield event;
      },
    };
  };
  const program = pipeline("copy", (p) => p.from({ ...inner, connect }).to(postgres(db.url).table("b")));
  const options = { state, checkpointBytes: 1024 * 1024 };
  probe.failAt("piece", 4);
  expect(await runStaged(program, options)).toMatchObject({ kind: "failed" });
  rmSync(join(state, copiesIn(state)[0]));
  await db.query("UPDATE a SET pad = 'changed' WHERE id = 1");
  expect(await runStaged(program, options)).toMatchObject({ kind: "done" });
  expect(await sumOf(db, "b")).toEqual(await sumOf(db, "a"));
});

test.for(["replace", "append"] as const)("paused in the debugger, a keyless %s holds no lock", async (mode) => {
  const [db, state, debug] = [await scratchDatabase(), scratchFolder(), new Debugger()];
  await db.query(`CREATE TABLE a AS SELECT id, repeat('x', 4000) AS pad FROM generate_series(1, 4000) id`);
  const program = pipeline("paused", (p) => {
    p.from(postgresSource({ url: db.url, table: "a", row: Padded }))
      .filter(["id"], () => true, { name: "all" })
      .to(postgres(db.url).table("b", { mode }));
  });
  debug.breakAt("all", { field: "id", comparison: "=", value: 1 });
  const outcome = run(program, { state, debug, workers: 1 });
  await debug.stopped();
  await db.query("SET lock_timeout = '5s'; TRUNCATE a");
  debug.clear();
  debug.resume();
  expect(await outcome).toMatchObject({ kind: "done", committed: { rows: 4000 } });
  expect(copiesIn(state)).toEqual([]);
});

test("a staged run ends with the snapshot in its spool", async () => {
  const { db, state, program } = await stoppedMidway(runStaged);
  expect(await runStaged(program, { state })).toMatchObject({ kind: "done" });
  expect(await sumOf(db, "b")).toEqual(await sumOf(db, "before"));
});

test("a staged replace that has lost its snapshot starts over, also in a workflow", async () => {
  const { db, state, program } = await stoppedMidway(runStaged, "replace");
  await clearStaged(program, { state });
  const nightly = workflow("nightly", (w) => w.pipeline("copy", program, { staged: true }));
  expect(await runWorkflow(nightly, { state })).toMatchObject({ kind: "done" });
  expect(await sumOf(db, "b")).toEqual(await sumOf(db, "a"));
});

test("resolving a replace that has lost its snapshot doubles no row", async () => {
  const { db, state, program } = await stoppedMidway(run, "replace");
  expect(await resolve(program, { state, confirm: true })).toMatchObject({ applied: true });
  expect(await run(program, { state })).toMatchObject({ kind: "done" });
  expect(await sumOf(db, "b")).toEqual(await sumOf(db, "a"));
});

test("a second database does not pass for the first", async () => {
  const [first, second, state] = [await scratchDatabase(), await scratchDatabase(), scratchFolder()];
  for (const db of [first, second]) await db.query("CREATE TABLE a AS SELECT generate_series(1, 2) AS id");
  await second.query("INSERT INTO a VALUES (3)");
  for (const key of [undefined, ["id"]]) {
    const options = { state, name: `by ${key}` };
    const other = copying(second, first, { key });
    expect(await run(copying(first, first, { key }), options)).toMatchObject({ committed: { rows: 2 } });
    expect(await run(other, options)).toMatchObject({ conflicts: [{ code: "SOURCE_MOVED" }] });
    await resolve(other, { ...options, confirm: true });
    expect(await run(other, options)).toMatchObject({ kind: "done", committed: { rows: key ? 1 : 0 } });
  }
});

test("a table that is refilled while a reading waits for it is not taken for empty", async () => {
  const db = await scratchDatabase();
  await db.query("CREATE TABLE a (id int); CREATE TABLE next (id int)");
  const writer = new pg.Client(db.url);
  await writer.connect();
  releaseAfterTest(() => writer.end());
  const { signal } = new AbortController();
  for (const [key, refill] of [
    [undefined, "TRUNCATE a; INSERT INTO a VALUES (1)"],
    [["id"], "INSERT INTO next VALUES (1); DROP TABLE a; ALTER TABLE next RENAME TO a"],
  ] as const) {
    const source = postgresSource({ url: db.url, table: "a", key, row: t.record({ id: t.int32() }) });
    const session = await source.connect({ pipeline: "p", until: "end", memo: new Map(), signal, notice() {} });
    await writer.query(`BEGIN; ${refill}`);
    const reading = (async () => {
      for await (const _ of session.read({}));
    })().catch((error) => error);
    const waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()";
    await until("the reading to wait", async () => (await db.query(waiting)).length > 0);
    await writer.query("COMMIT");
    expect(await reading).toMatchObject({ kind: "passing", code: "SOURCE_REWRITTEN" });
    await session.close();
  }
});
