import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { file, json, load, pipeline, postgres, run, runStaged, t } from "../../src/index.ts";
import { MemorySink } from "../../src/testing/index.ts";
import { scratchDatabase } from "../support/database.ts";
import { scratchFolder } from "../support/scratch.ts";

test("a staged run's stream of dead letters gets those of its early stages, once", async () => {
  const [db, state] = [await scratchDatabase(), scratchFolder()];
  writeFileSync(join(state, "in.jsonl"), '{"n":1}\n{"n":"x"}\n{"n":2}\n{"n":3}\n');
  const program = pipeline("letters", (p) => {
    const rows = p.from(file({ path: join(state, "in.jsonl"), format: json(t.record({ n: t.int32() })) }));
    rows
      .derive(["n"], { half: t.int32() }, ({ n }) => ({ half: n / 2 }))
      .sort("s", ["n"])
      .to(postgres(db.url).table("rows"));
    p.deadLetters().select("origin").to(postgres(db.url).table("seen"));
  });
  for (const deadLetters of [3, 0]) {
    expect(await runStaged(program, { state, maxRejected: 1 })).toMatchObject({
      kind: "done",
      committed: { deadLetters },
    });
  }
  expect(await db.query("SELECT * FROM rows")).toEqual([{ n: 2, half: 1 }]);
  expect((await db.query("SELECT origin FROM seen")).map(({ origin }) => origin)).toEqual([
    "in.jsonl:1",
    "in.jsonl:2",
    "in.jsonl:4",
  ]);
});

test("a staged load widens its schema for a field that comes late in its input", async () => {
  const [db, state] = [await scratchDatabase(), scratchFolder()];
  const path = join(state, "in.jsonl");
  writeFileSync(path, `${'{"n":1}\n'.repeat(200_000)}{"n":2,"late":"yes"}\n`);
  const program = load("wide", { source: { kind: "file", path }, target: db.url, table: "rows" });
  expect(await runStaged(program, { state })).toMatchObject({ kind: "done", committed: { rows: 200_001 } });
  expect(await db.query("SELECT * FROM rows WHERE late IS NOT NULL")).toEqual([{ n: "2", late: "yes" }]);
});

test("with only a follower, a stage takes its state from the ledger in the state folder", async () => {
  const [sink, state] = [new MemorySink({ role: "follower" }), scratchFolder()];
  const path = join(state, "in.jsonl");
  const program = pipeline("followed", (p) => {
    p.from(file({ path, format: json(t.record({ n: t.int32() })) }))
      .dedupe("once", ["n"])
      .to(sink.table("out"));
  });
  for (const lines of ['{"n":1}\n{"n":2}\n', '{"n":2}\n{"n":3}\n']) {
    appendFileSync(path, lines);
    expect(await runStaged(program, { state })).toMatchObject({ kind: "done" });
  }
  expect(sink.rows("out")).toEqual([{ n: 1 }, { n: 2 }, { n: 3 }]);
});

test("spools that are older than the last reload replace nothing", async () => {
  const [db, state] = [await scratchDatabase(), scratchFolder()];
  const path = join(state, "in.jsonl");
  const program = load("all", { source: { kind: "file", path }, target: db.url, table: "rows", mode: "replace" });
  await db.query("CREATE TABLE rows (n int)");
  writeFileSync(path, '{"n":1}\n');
  const stop = new AbortController();
  const stopped = await runStaged(program, {
    state,
    signal: stop.signal,
    onStage: (stage) => stage.state === "completed" && stop.abort(),
  });
  expect(stopped).toMatchObject({ kind: "stopped" });
  writeFileSync(path, '{"n":2}\n');
  for (const how of [run, runStaged]) {
    expect(await how(program, { state })).toMatchObject({ kind: "done" });
    expect(await db.query("TABLE rows")).toEqual([{ n: 2 }]);
  }
});
