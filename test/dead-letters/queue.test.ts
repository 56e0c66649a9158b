import { expect, test } from "vitest";
import { discardDeadLetters, json, pipeline, reset } from "../../src/index.ts";
import { MemorySink, MemorySource } from "../../src/testing/index.ts";
import { until } from "../support/poll.ts";
import { db, Item, ids, item, items, relax, table } from "./items.ts";
import { follow, lettersOf, replay, rows, runToEnd } from "./running.ts";

test("a version column lets a letter in only where the table has nothing newer", async () => {
  await db.query("CREATE UNIQUE INDEX ON strict (id)");
  const program = items([item(1, 10, 1), item(1, 1, 2), item(2, 2, 1), item(2, 20, 2)], (stream) =>
    stream.to(table("strict", { mode: "upsert", key: ["id"], version: "at" })),
  );
  await runToEnd(program);
  await relax();
  expect(await replay(program)).toMatchObject({ replayed: 2, held: 0 });
  expect(await rows(db, "SELECT id, qty FROM strict")).toEqual(["1 1", "2 20"]);
});

test("a letter from before a reset is not sent, and one that was discarded is gone and recorded", async () => {
  const program = items([item(1, 1), item(2, 20), item(3, 30)], (stream) => stream.to(table("strict")));
  await runToEnd(program);
  await reset(program, { confirm: true });
  await db.query("TRUNCATE strict");
  await relax();
  await runToEnd(program);
  expect(await replay(program)).toMatchObject({ held: 2, reasons: [{ reason: expect.stringContaining("reset") }] });
  const [first, second] = await lettersOf(program);
  expect(await discardDeadLetters(program)).toMatchObject({ count: 2, applied: false });
  expect(await discardDeadLetters(program, { ids: [first.id], confirm: true })).toMatchObject({ count: 1 });
  expect([await ids("strict"), await lettersOf(program)]).toEqual([["1", "2", "3"], [second]]);
  expect(await rows(db, "SELECT command FROM onceflow.history")).toEqual([
    "dead-letters discard",
    "dead-letters replay",
    "reset",
  ]);
});

test("a running copy replays without a restart, and is not evicted by a command that is too impatient", async () => {
  const program = items([item(1, 10), item(2, 20)], (stream) => stream.to(table("strict")));
  const running = await follow(program);
  await until("the letters", async () => (await db.count("onceflow.dead_letters")) === 2);
  await relax();
  const [first] = await lettersOf(program);
  expect(await replay(program, { ids: [first.id], patience: 30_000 })).toMatchObject({ replayed: 1 });
  expect(running.events).not.toContain("recovering");
  const replaying = replay(program);
  for (let id = 3; id < 9; id++) {
    program.source.append([item(id, 1)]);
    await until("the row", async () => (await ids("strict")).includes(String(id)));
  }
  expect(await replaying).toMatchObject({ replayed: 1 });
  expect(await running.stop()).toMatchObject({ kind: "stopped" });
  expect((await ids("strict")).join("")).toBe("12345678");
});

test("a letter that is discarded while it is being replayed does not load", async () => {
  const program = items([item(1, 10), item(2, 20)], (stream) => stream.to(table("strict")));
  await runToEnd(program);
  await relax();
  await db.query(`CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.4); RETURN NEW; END';
    CREATE TRIGGER slow BEFORE INSERT ON strict FOR EACH ROW WHEN (NEW.id = 1) EXECUTE FUNCTION slow()`);
  const [first] = await lettersOf(program);
  const replaying = replay(program);
  const sleeping = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
  await until("the insert", async () => (await db.query(sleeping)).length);
  const discarded = await discardDeadLetters(program, { ids: [first.id], confirm: true });
  await replaying;
  expect(await ids("strict")).toEqual(discarded.count === 1 ? ["2"] : ["1", "2"]);
});

test("the stream of dead letters gives each to any sink once, and does not feed on its own", async () => {
  const source = new MemorySource({ format: json(Item), records: [item(1, 1), item(2, 20), "{"] });
  const alerts = new MemorySink({
    role: "follower",
    refuse: ({ step }) => (step === "memory:input" ? "No." : undefined),
  });
  const program = pipeline("items", (p) => {
    p.from(source).to(table("strict"));
    p.deadLetters().to(table("refusals"));
    p.deadLetters().to(alerts.table("alerts"));
  });
  await runToEnd(program);
  const stored = () => rows(db, "SELECT convert_from(payload, 'UTF8') FROM refusals");
  expect(await stored()).toEqual([item(2, 20), "{"].sort());
  const running = await follow(program);
  source.append([item(3, 30)]);
  await until("the alert", () => alerts.rows("alerts").length === 2);
  await running.stop();
  await runToEnd(program);
  expect(await stored()).toEqual([item(2, 20), item(3, 30), "{"].sort());
  expect(alerts.rows("alerts").map(({ origin }) => origin)).toEqual(["memory:input[0]@1", "memory:input[0]@3"]);
  expect(await lettersOf(program)).toHaveLength(4);
});
