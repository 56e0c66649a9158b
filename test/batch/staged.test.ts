import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { count, json, pipeline, run, sum, t, tumbling } from "../../src/index.ts";
import { clearStaged, runStaged, type StagedOptions, stagedStatus } from "../../src/staged/api.ts";
import { MemorySink, MemorySource } from "../../src/testing/index.ts";
import { recordOf } from "../plan/running.ts";
import { scratchFolder } from "../support/scratch.ts";
import { Probe, watchedSource } from "./probe.ts";
import { contentsOf, Sale, sales } from "./sales.ts";

function shop(records = sales(0, 200), drains = true) {
  const probe = new Probe();
  const { source, log } = watchedSource(probe, { format: json(Sale), records, batchSize: 10, drains });
  const sink = new MemorySink({ refuse: (row) => (row.id === 3 ? "The sink takes no 3." : undefined) });
  const state = scratchFolder();
  const build = (factor = 2, least = 1) =>
    pipeline("shop", (p) => {
      const fresh = p
        .from(source)
        .eventTime("at", { lateness: "3s", name: "time" })
        .filter(["qty"], (o) => probe.pass("positive") && o.qty >= least, { name: "positive" })
        .dedupe("once", ["id"])
        .derive(
          ["qty", "id"],
          { more: t.int32() },
          (o) => ({ more: probe.pass("more") && o.id === 8 ? 0.5 : o.qty * factor }),
          { name: "more" },
        );
      fresh.to(sink.table("rows"));
      fresh
        .keyBy("sku")
        .window(tumbling("5s"))
        .aggregate("sums", { n: count(), more: sum("more") })
        .to(sink.table("sums"));
    });
  const ran: string[] = [];
  return {
    probe,
    log,
    sink,
    state,
    build,
    ran,
    contents: () => contentsOf(sink, "rows", "sums"),
    streamed: (program = build()) => run(program, { state, workers: 1, maxRejected: 1 }),
    staged(options: StagedOptions = {}, program = build()) {
      ran.length = 0;
      return runStaged(program, {
        state,
        maxRejected: 1,
        checkpointBytes: 1500,
        ...options,
        onStage(stage, earlier) {
          if (stage.state === "running") ran.push(stage.step);
          options.onStage?.(stage, earlier);
        },
      });
    },
    stages: async () => (await stagedStatus(build(), { state }))?.stages ?? [],
  };
}

const LAST = "memory:rows, memory:sums";
const STAGES = ["memory:input", "time", "positive", "once", "more", "sums", LAST];

async function expected(records?: string[]) {
  const reference = shop(records);
  await reference.streamed();
  return reference.contents();
}

/** Stops a run once the last stage has committed this many checkpoints, or with 0 as it begins. */
function stopInLast(checkpoints: number): StagedOptions {
  const stop = new AbortController();
  let seen = 0;
  return {
    signal: stop.signal,
    onStage: ({ step }) => step === LAST && checkpoints === 0 && stop.abort(),
    onEvent: ({ kind }) => kind === "checkpoint" && ++seen === checkpoints && stop.abort(),
  };
}

test("rows, dead letters with their origins and bytes, positions and totals are as streamed", async () => {
  const staged = shop();
  expect(await staged.staged()).toMatchObject({ kind: "done", committed: { records: 200 } });
  expect(staged.ran).toEqual(STAGES);
  expect(staged.contents()).toEqual(await expected());
  expect(new Set(staged.sink.deadLetters.map(({ step }) => step))).toEqual(
    new Set(["memory:input", "more", "sums", "memory:rows"]),
  );
  expect(staged.contents().letters).toContainEqual(expect.stringMatching(/^memory:input\[0\]@49 .*\{"id":"bad 49"\}$/));
  expect(await staged.stages()).toEqual([]);
  expect(readdirSync(staged.state, { recursive: true }).filter((name) => /\.(rows|tape)$/.test(String(name)))).toEqual(
    [],
  );
});

test("staged and streamed runs take turns on one ledger, with state and open windows", async () => {
  const [mixed, plain] = [shop([], false), shop([], false)];
  for (const [turn, how] of (["staged", "streamed", "staged", "staged"] as const).entries()) {
    for (const { log } of [mixed, plain]) log.append(sales(70 * turn, 70 * turn + 70));
    expect(await mixed[how]()).toMatchObject({ kind: "done" });
    await plain.streamed();
  }
  expect(await mixed.staged()).toMatchObject({ kind: "done", committed: { rows: 0 } });
  expect(mixed.contents()).toEqual(plain.contents());
});

test.for(STAGES)("stopped at %s, it goes on from there, and the source is read once", async (step) => {
  const staged = shop();
  const stop = new AbortController();
  const first = await staged.staged({ signal: stop.signal, onStage: (stage) => stage.step === step && stop.abort() });
  expect(first.kind).toBe("stopped");
  expect(await staged.staged()).toMatchObject({ kind: "done" });
  expect(staged.ran).toEqual(STAGES.slice(STAGES.indexOf(step)));
  expect(staged.contents()).toEqual(await expected());
  expect([staged.probe.count("connect"), staged.probe.count("piece")]).toEqual([1, 20]);
});

test("a source that fails midway goes on from its last cut", async () => {
  const staged = shop();
  staged.probe.failAt("piece", 13);
  expect(await staged.staged()).toMatchObject({ kind: "failed", error: { message: "piece fails" } });
  expect((await staged.stages()).map(({ state }) => state)).toEqual([
    "failed",
    ...STAGES.slice(1).map(() => "pending"),
  ]);
  expect(await staged.staged()).toMatchObject({ kind: "done" });
  expect(staged.contents()).toEqual(await expected());
  expect(staged.probe.count("piece")).toBeLessThan(20 + 4);
});

test("a step that refuses a flood fails its stage, and only that and what follows run again", async () => {
  const records = sales(0, 1200);
  const staged = shop(records);
  staged.probe.failAlways("positive");
  const options = { maxRejected: 0.5, checkpointBytes: 20_000 };
  expect(await staged.staged(options)).toMatchObject({ kind: "failed", error: { code: "FLOOD" } });
  expect((await staged.stages()).slice(0, 4)).toMatchObject([
    { step: "memory:input", state: "completed", rows: 1176, deadLetters: 24 },
    { step: "time", state: "completed", rows: 1176 },
    { step: "positive", state: "failed", error: expect.stringContaining("positive fails") },
    { step: "once", state: "pending" },
  ]);
  staged.probe.heal();
  expect(await staged.staged(options)).toMatchObject({ kind: "done" });
  expect(staged.ran).toEqual(STAGES.slice(2));
  expect(staged.contents()).toEqual(await expected(records));
});

test("an edited step runs again with what follows, and no earlier one", async () => {
  const staged = shop();
  await staged.staged(stopInLast(0));
  expect(await staged.staged({}, staged.build(3))).toMatchObject({ kind: "done" });
  expect(staged.ran).toEqual(["more", "sums", LAST]);
  const reference = shop();
  await reference.streamed(reference.build(3));
  expect(staged.contents()).toEqual(reference.contents());
});

test.for([1, 4])("stopped after %i checkpoints, steps with state are redone from where the ledger is", async (n) => {
  const staged = shop();
  expect(await staged.staged(stopInLast(n))).toMatchObject({ kind: "stopped" });
  expect(staged.sink.rows("rows").length).toBeLessThan((await expected()).tables[0].length);
  // The same rows pass, but the step is another.
  expect(await staged.staged({}, staged.build(2, 0.5))).toMatchObject({ kind: "done" });
  expect(staged.ran).toEqual(STAGES.slice(2));
  expect(staged.contents()).toEqual(await expected());
});

function flip(path: string): void {
  const bytes = readFileSync(path);
  for (let at = bytes.length >> 1; at < bytes.length; at += 97) bytes[at] ^= 1;
  writeFileSync(path, bytes);
}

test.for([
  ["a flipped bit", flip, [0, 3, 5]],
  ["a lost end", (path: string) => truncateSync(path, readFileSync(path).length - 1), [1, 4]],
  ["a lost file", (path: string) => rmSync(path), [2]],
  ["a flipped bit on a tape", flip, [0]],
] as const)("%s is noticed, and the spool is made again", async ([damage, spoil, places]) => {
  const reference = await expected();
  for (const at of places) {
    const staged = shop();
    await staged.staged(stopInLast(at % 2));
    const rows = (await staged.stages())[at].spool as string;
    spoil(damage.includes("tape") ? rows.replace(/rows$/, "0.tape") : rows);
    const notices: string[] = [];
    const outcome = await staged.staged({ onEvent: (event) => event.kind === "notice" && notices.push(event.message) });
    expect(outcome.kind).toBe("done");
    expect(notices).toEqual([`The spool of ${STAGES[at]} is damaged, and is made again.`]);
    expect(staged.contents()).toEqual(reference);
    expect(staged.probe.count("connect")).toBe(at === 0 ? 2 : 1);
  }
});

test.for(["streamed", "cleared"])("a half-written staged run that is then %s doubles nothing", async (then) => {
  const staged = shop();
  const spool = scratchFolder();
  await staged.staged({ ...stopInLast(2), spool });
  const folder = dirname((await staged.stages())[0].spool as string);
  expect(folder.startsWith(spool)).toBe(true);
  if (then === "streamed") await staged.streamed();
  else expect(await clearStaged(staged.build(), { state: staged.state })).toBe(true);
  expect(await staged.staged()).toMatchObject({ kind: "done" });
  expect(staged.ran).toEqual(STAGES);
  expect(staged.contents()).toEqual(await expected());
  expect(readdirSync(folder)).toEqual([]);
});

test("a spool is compressed where that pays, and its rows are the same where it does not", async () => {
  const Text = t.record({ text: t.string() });
  for (const [textOf, least, most] of [
    [(n: number) => `${n}`.padEnd(400), 0, 0.2],
    [() => randomBytes(300).toString("base64"), 1, 1.1],
  ] as const) {
    const rows = Array.from({ length: 1000 }, (_, n) => ({ text: textOf(n) }));
    const [sink, sizes] = [new MemorySink(), [] as number[]];
    const source = new MemorySource({ format: json(Text), records: rows.map(recordOf), batchSize: 200 });
    const program = pipeline("texts", (p) =>
      p
        .from(source)
        .filter(["text"], () => true)
        .to(sink.table("out")),
    );
    await runStaged(program, { state: scratchFolder(), onStage: ({ bytes }) => bytes && sizes.push(bytes / 400_000) });
    expect(sizes.map((size) => size > least && size < most)).toEqual([true, true]);
    expect(sink.rows("out")).toEqual(rows);
  }
});

test("endless input, and a second copy, are refused", async () => {
  const staged = shop();
  expect(await staged.staged({ until: "follow" })).toMatchObject({ error: { kind: "usage", code: "STAGED_ENDLESS" } });
  const both = await Promise.all([staged.staged(), staged.staged()]);
  expect(both.map((one) => (one.kind === "failed" ? one.error.code : one.kind)).sort()).toEqual([
    "ALREADY_RUNNING",
    "done",
  ]);
});
