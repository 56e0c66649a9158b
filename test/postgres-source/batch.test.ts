import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { expect, test } from "vitest";
import {
  clearStaged,
  load,
  postgresSource,
  type RunEvent,
  reset,
  resolve,
  run,
  runStaged,
  runWorkflow,
  t,
  workflow,
} from "../../src/index.ts";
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
  const onEvent = (event: RunEvent) => event.kind === "checkpoint" && stop.abort();
  const outcome = await how(program, { state, checkpointBytes: 1024 * 1024, signal: stop.signal, onEvent });
  expect(outcome).toMatchObject({ kind: "stopped" });
  await db.query("UPDATE a SET pad = 'changed' WHERE id = 1");
  return { db, state, program };
}

test("a damaged copy of a snapshot counts as lost, and a reset deletes it", async () => {
  const { state, program } = await stoppedMidway(run);
  const copies = () => (readdirSync(state, { recursive: true }) as string[]).filter((file) => /\.snapshot/.test(file));
  const [name] = copies();
  const bytes = readFileSync(join(state, name));
  writeFileSync(join(state, name), bytes.fill("y", bytes.length - 100, bytes.length - 99));
  expect(await run(program, { state })).toMatchObject({ conflicts: [{ code: "SNAPSHOT_LOST" }] });
  await reset(program, { state, confirm: true });
  expect(copies()).toEqual([]);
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
