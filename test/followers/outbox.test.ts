import { expect, it } from "vitest";
import { pipeline, resolve, run } from "../../src/index.ts";
import { MemorySink } from "../../src/testing/memory-sink.ts";
import { scratchFolder } from "../support/scratch.ts";
import { crashAt, sourceOf } from "./setting.ts";

it("stops, and loses nothing, if the step of rows in the outbox has another id now", async () => {
  const source = sourceOf(1, 2);
  const [lead, follower] = [new MemorySink(), new MemorySink({ role: "follower" })];
  const writing = (...sinks) =>
    pipeline("p", (p) => {
      const rows = p.from(source);
      for (const sink of sinks) rows.to(sink.table("out"));
    });
  const state = scratchFolder();
  await run(writing(lead, follower), { state, ...crashAt("after", "decide") });
  expect(await run(writing(follower, lead), { state })).toMatchObject({ error: { code: "OUTBOX_STRANDED" } });
  expect(await run(writing(lead, follower), { state })).toMatchObject({ kind: "done" });
  expect(await run(writing(follower, lead), { state })).toMatchObject({ kind: "done" });
  expect([lead.rows("out").length, follower.rows("out").length]).toEqual([2, 2]);
});

/** Writes even and odd ids to two sinks, dies after the decision, and goes on with the two steps in the other order. */
async function swapping(...sinks) {
  const source = sourceOf(1, 2);
  const state = scratchFolder();
  const go = (order, options = {}) => {
    const program = pipeline("p", (p) => {
      const rows = p.from(source);
      const halves = [rows.filter(["id"], ({ id }) => id % 2 === 0), rows.filter(["id"], ({ id }) => id % 2 === 1)];
      for (const i of order) halves[i].to(sinks[i].table("out"));
    });
    return run(program, { state, ...options });
  };
  await go([0, 1], crashAt("after", "decide"));
  const outcome = await go([1, 0]);
  await go([0, 1]);
  return { outcome, ids: sinks.map((sink) => sink.rows("out").map(({ id }) => id)) };
}

it("does not hand the outbox to another follower whose step has changed places with its own", async () => {
  const sinks = ["even", "odd"].map((name) => new MemorySink({ role: "follower", name }));
  expect(await swapping(...sinks)).toMatchObject({ outcome: { error: { code: "OUTBOX_STRANDED" } }, ids: [[2], [1]] });
});

it("goes on if two steps to one table have changed places", async () => {
  const sink = new MemorySink({ role: "follower" });
  const { outcome, ids } = await swapping(sink, sink);
  expect([outcome.kind, ids[0].sort()]).toEqual(["done", [1, 2]]);
});

it("keeps the outbox if a follower comes back refusing a flood of it", async () => {
  const source = sourceOf(...Array(1000).keys());
  let reason: string | undefined;
  const follower = new MemorySink({ role: "follower", refuse: () => reason });
  const program = pipeline("p", (p) => p.from(source).to(follower.table("out")));
  const options = { state: scratchFolder(), checkpointEvery: 60_000 };
  await run(program, { ...options, ...crashAt("after", "decide") });
  reason = "A new constraint.";
  expect(await run(program, options)).toMatchObject({ error: { code: "FLOOD" } });
  reason = undefined;
  expect(await run(program, options)).toMatchObject({ kind: "done", committed: { deadLetters: 0 } });
  expect(follower.rows("out")).toHaveLength(1000);
});

it("stops for a flood that a follower refuses at its commit, until that is let through", async () => {
  const source = sourceOf(...Array(1000).keys());
  const [lead, follower] = [new MemorySink(), new MemorySink({ role: "follower", refuseLate: () => "No." })];
  const program = pipeline("p", (p) => p.from(source).to(follower.table("out")));
  const options = { state: scratchFolder(), ledger: { sink: lead }, checkpointEvery: 60_000 };
  const flood = { error: { code: "FLOOD", message: expect.stringMatching(/50%.*memory sink.*No\. .*replay/) } };
  expect([await run(program, options), await run(program, options)]).toMatchObject([flood, flood]);
  expect(lead.deadLetters).toHaveLength(0);
  expect(await run(program, { ...options, maxRejected: 1 })).toMatchObject({ kind: "done" });
  expect(lead.deadLetters).toHaveLength(1000);
});

it("goes on if a follower refuses all of the few rows that reach it", async () => {
  const source = sourceOf(1, 2, 3);
  const follower = new MemorySink({ role: "follower", refuseLate: () => "No." });
  const program = pipeline("p", (p) => {
    const alarms = p.from(source).filter(["id"], ({ id }) => id === 2);
    alarms.to(follower.table("out"));
  });
  expect(await run(program, { state: scratchFolder() })).toMatchObject({ kind: "done", committed: { deadLetters: 1 } });
});

it.each([
  ["decide", "a"],
  ["decide", "b"],
  ["follow", "a"],
  ["follow", "b"],
])("finds the rows that a follower refused if, after %s, all its targets but %s are removed", async (phase, kept) => {
  const source = sourceOf(1, 2, 3, 4, 5, 6, 7);
  const bad = { a: 5, b: 3 };
  const refuseLate = ({ id }, table) => (id === bad[table] ? "No." : undefined);
  const [lead, follower] = [new MemorySink(), new MemorySink({ role: "follower", refuseLate })];
  const writing = (...tables) =>
    pipeline("p", (p) => {
      const rows = p.from(source);
      for (const table of tables) rows.to(follower.table(table));
    });
  const options = { state: scratchFolder(), ledger: { sink: lead }, checkpointEvery: 60_000 };
  await run(writing("a", "b"), { ...options, ...crashAt("after", phase) });
  await resolve(writing(kept), { ...options, confirm: true });
  await run(writing(kept), { ...options, ...crashAt("after", "replay") });
  expect(await run(writing(kept), options)).toMatchObject({ kind: "done" });
  expect(follower.rows(kept)).toHaveLength(6);
  expect(lead.deadLetters.map(({ step, payload }) => [step, JSON.parse(Buffer.from(payload).toString())])).toEqual([
    [`memory:${kept}`, { id: bad[kept] }],
  ]);
});
