import { expect, it } from "vitest";
import { json, pipeline, postgres, resolve, run, t } from "../../src/index.ts";
import { MemorySource } from "../../src/testing/memory-source.ts";
import { rows } from "../dead-letters/running.ts";
import { scratchDatabase } from "../support/database.ts";
import { scratchFolder } from "../support/scratch.ts";
import { crashAt, records, sourceOf } from "./setting.ts";

async function setUp(...first) {
  const [a, b] = await Promise.all([scratchDatabase(), scratchDatabase()]);
  const source = sourceOf(...first);
  const build = (urls = [a.url, b.url], options = {}, from = source) =>
    pipeline("p", (p) => {
      const drawn = p.from(from).derive([], { draw: t.float64() }, () => ({ draw: Math.random() }));
      for (const url of urls) drawn.to(postgres(url).table("t", options));
    });
  const go = (options = {}, program = build()) => run(program, { state: scratchFolder(), maxRejected: 1, ...options });
  const all = (db) => rows(db, "SELECT id, draw FROM t");
  return { a, b, source, build, go, all };
}

it("gets the lead's rows once, through crashes and reordered code", async () => {
  const { a, b, source, build, go, all } = await setUp(0);
  await go();
  for (const [id, point] of [
    ["after", "prepare"],
    ["after", "decide"],
    ["after", "follow"],
  ].entries()) {
    source.append(records(id + 1));
    expect(await go(crashAt(...point))).toMatchObject({ kind: "failed" });
  }
  expect(await go({}, build([b.url, a.url]))).toMatchObject({ kind: "done" });
  expect(await all(b)).toEqual(await all(a));
  expect([await b.count("t"), await b.count("onceflow.ledger"), await a.count("onceflow.outbox")]).toEqual([4, 0, 0]);
});

it("makes dead letters of what it refuses, at prepare and in a replay", async () => {
  const { a, b, source, go } = await setUp(1, 2, 3);
  await b.query("CREATE TABLE t (id int PRIMARY KEY CHECK (id <> 2), tag text, draw float8)");
  await go();
  source.append(records(4, 5));
  await go(crashAt("after", "decide"));
  await b.query("INSERT INTO t (id) VALUES (5)");
  await go(crashAt("after", "replay"));
  expect(await go()).toMatchObject({ kind: "done" });
  expect(await rows(b, "SELECT id FROM t WHERE draw IS NOT NULL")).toEqual(["1", "3", "4"]);
  expect(await rows(a, "SELECT convert_from(payload, 'UTF8')::json ->> 'id' FROM onceflow.dead_letters")).toEqual([
    "2",
    "5",
  ]);
});

it("gets an outbox of an earlier plan, and then a new column beside a refused row", async () => {
  const { a, b, build, go } = await setUp(1);
  await b.query("CREATE TABLE t (id int CHECK (id <> 2), tag text, draw float8)");
  await go(crashAt("after", "decide"));
  const format = json(t.record({ id: t.int32(), note: t.string().optional() }));
  const wider = new MemorySource({ format, records: [...records(1, 2), '{"id":3,"note":"new"}'] });
  expect(await go({}, build(undefined, { newFields: "add" }, wider))).toMatchObject({ kind: "done" });
  expect(await rows(b, "SELECT id, note FROM t")).toEqual(["1 ", "3 new"]);
  expect(await a.count("t")).toBe(3);
});

it("keeps the outbox of an earlier plan while its table can no longer take a row", async () => {
  const { b, build, go } = await setUp(70_000);
  await go(crashAt("after", "decide"));
  await b.query("ALTER TABLE t ALTER id TYPE smallint");
  const changed = build(
    undefined,
    {},
    new MemorySource({ format: json(t.record({ id: t.int32() })), records: records(70_000) }),
  );
  expect(await go({}, changed)).toMatchObject({ error: { code: "OUTBOX_UNFIT" } });
  await b.query("ALTER TABLE t ALTER id TYPE int");
  expect(await go({}, changed)).toMatchObject({ kind: "done" });
  expect(await rows(b, "SELECT id FROM t")).toEqual(["70000"]);
});

it("stops when the lead has lost its ledger, and never takes the lead itself", async () => {
  const { a, b, build, go } = await setUp(1, 2);
  await go();
  await a.query("DROP SCHEMA onceflow CASCADE; DROP TABLE t");
  expect(await go({}, build([b.url, a.url]))).toMatchObject({ conflicts: [{ code: "FOLLOWER_DIVERGED" }] });
  expect(await go({}, build([b.url]))).toMatchObject({ conflicts: [{ code: "FOLLOWER_DIVERGED" }] });
  expect(await b.count("t")).toBe(2);
});

it("stops when its table was dropped, until that is accepted", async () => {
  const { b, source, build, go } = await setUp(1);
  await go();
  await b.query("DROP TABLE t");
  source.append(records(2));
  expect(await go()).toMatchObject({ conflicts: [{ code: "TARGET_DROPPED" }] });
  await resolve(build(), { confirm: true });
  await go();
  expect(await rows(b, "SELECT id FROM t")).toEqual(["2"]);
});

it("refuses one database under two URLs, and changes that would wait", async () => {
  const { a, b, build, go } = await setUp(1);
  const twice = build([a.url, `${a.url}?application_name=other`]);
  for (const _ of ["first", "again"]) expect(await go({}, twice)).toMatchObject({ error: { code: "SAME_DATABASE" } });
  const waiting = build([a.url, b.url], { mode: "upsert", key: ["id"], waitForParents: true });
  expect(await go({}, waiting)).toMatchObject({ error: { code: "CANNOT_FOLLOW" } });
});
