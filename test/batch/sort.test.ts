import fc from "fast-check";
import { expect, test } from "vitest";
import { count, type Infer, json, pipeline, run, type Type, t, tumbling } from "../../src/index.ts";
import { comparing } from "../../src/operators/aggregates/order.ts";
import { runStaged } from "../../src/staged/api.ts";
import { MemorySink, MemorySource, runInMemory } from "../../src/testing/index.ts";
import { recordOf, trial } from "../plan/running.ts";
import { scratchFolder } from "../support/scratch.ts";

const digits = fc.stringMatching(/^-?(0|[1-9]\d{0,22})(\.\d{1,5})?(e-?\d)?$/);
const KINDS: Record<string, [Type<unknown>, fc.Arbitrary<string>]> = {
  bool: [t.bool(), fc.boolean().map(String)],
  int32: [t.int32(), fc.integer().map(String)],
  int64: [t.int64(), fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n).map(String)],
  float64: [t.float64(), fc.double().map((n) => (Number.isFinite(n) ? String(n) : `"${n}"`))],
  decimal: [t.decimal(), fc.oneof(digits, fc.constantFrom("0", "-0.0", "1.50", "15e-1", "-1.5", "-1.51"))],
  string: [t.string(), fc.string({ unit: fc.constantFrom("a", "b", "\0", "é", "\uffff", "😀") }).map(recordOf)],
};

test.for(Object.keys(KINDS))(
  "%s sorts both ways as min and max order it, with nulls last and ties kept",
  async (kind) => {
    const [type, values] = KINDS[kind];
    const Row = t.record({ v: type.nullable(), w: t.int32(), n: t.int32() });
    const texts = fc.sample(fc.option(values), { seed: 1, numRuns: 300 });
    const records = [...texts, ...texts].map((text, n) => `{"v":${text},"w":${(n % 7) % 2},"n":${n}}`);
    const sink = new MemorySink();
    const program = pipeline("sorts", (p) => {
      const rows = p.from(new MemorySource({ format: json(Row), records, batchSize: 50 }));
      rows.to(sink.table("read"));
      rows.sort("up", ["v"]).to(sink.table("up"));
      rows.sort("down", [{ desc: "v" }, "w"]).to(sink.table("down"));
    });
    expect(await run(program, { state: scratchFolder(), workers: 2, checkpointBytes: 5000 })).toMatchObject({
      kind: "done",
    });
    const read = sink.rows("read");
    const compare = comparing("sort", type.field("v"));
    const byValue = (a: (typeof read)[0], b: typeof a) =>
      a.v === null || b.v === null ? Number(a.v === null) - Number(b.v === null) : compare(a.v, b.v);
    expect(read).toHaveLength(600);
    expect(sink.rows("up")).toEqual(read.toSorted(byValue));
    expect(sink.rows("down")).toEqual(read.toSorted((a, b) => byValue(b, a) || Number(a.w) - Number(b.w)));
  },
);

const Wide = t.record({ key: t.int32(), text: t.string() });
const BUDGET = 1024 * 1024;
const ROWS = 11_000;

test.for([
  ["streamed", run, 3],
  ["staged", runStaged, 1],
] as const)(
  "%s, ten times the memory budget is sorted once, though stopped as it comes out",
  async ([, how, workers]) => {
    const records = Array.from({ length: ROWS }, (_, n) =>
      recordOf({ key: (n * 7919) % ROWS, text: `${n}`.padEnd(1000) }),
    );
    expect(records.join("").length).toBeGreaterThan(10 * BUDGET);
    const source = new MemorySource({ format: json(Wide), records, batchSize: 500 });
    const sink = new MemorySink();
    const program = pipeline("wide", (p) => p.from(source).sort("by-key", ["key"]).to(sink.table("out")));
    const options = { state: scratchFolder(), stateMemory: BUDGET, checkpointBytes: BUDGET };
    const stop = new AbortController();
    const onEvent = () => sink.rows("out").length > 0 && stop.abort();
    expect(await how(program, { ...options, signal: stop.signal, onEvent, workers: 1 })).toMatchObject({
      kind: "stopped",
    });
    expect(sink.rows("out").length).toBeLessThan(ROWS);
    // Either way of running can go on from what the other has left.
    expect(await run(program, { ...options, workers })).toMatchObject({ kind: "done" });
    expect(sink.rows("out").map(({ key }) => key)).toEqual([...records.keys()]);
    expect(sink.rows("out")[7919].text).toBe("1".padEnd(1000));
    const stored = sink.contents.books.segments.reduce((sum, { bytes }) => sum + bytes.length, 0);
    expect(stored).toBeLessThan(BUDGET);
  },
);

test("rows that spill bring a checkpoint forward, however far off its time is", async () => {
  const records = Array.from({ length: 40_000 }, (_, key) => recordOf({ key, text: `${key}`.padEnd(1000) }));
  const source = new MemorySource({ format: json(Wide), records, batchSize: 200 });
  const stop = new AbortController();
  const program = pipeline("wide", (p) => p.from(source).sort("by-key", ["key"]).to(new MemorySink().table("out")));
  const { committed } = await run(program, {
    ...{
      state: scratchFolder(),
      workers: 1,
      stateMemory: BUDGET,
      checkpointBytes: 4 * BUDGET,
      checkpointEvery: 600_000,
    },
    signal: stop.signal,
    onEvent: ({ kind }) => kind === "checkpoint" && stop.abort(),
  });
  expect(committed.records).toBeGreaterThan(0);
  expect(committed.records).toBeLessThan(records.length);
});

const Timed = t.record({ n: t.int32(), at: t.timestamp() });
const timed = (...seconds: number[]) => seconds.map((n) => ({ n, at: new Date(1000 * n) }));

test.for([run, runStaged])("windows after a sort find no row late, and stay closed in the next run", async (how) => {
  const tried = trial(Timed, (rows) =>
    rows
      .eventTime("at")
      .sort("first", ["at"])
      .keyBy()
      .window(tumbling("10s"))
      .aggregate("tens", { rows: count() })
      .sort("second", [{ desc: "window_start" }]),
  );
  const options = { state: scratchFolder(), workers: 1 };
  for (const seconds of [
    [25, 1, 12, 2],
    [3, 26, 31],
  ]) {
    tried.source.append(timed(...seconds).map(recordOf));
    expect(await how(tried.program, options)).toMatchObject({ kind: "done" });
  }
  expect(tried.sink.rows("out").map((row) => `${row.window_start} ${row.rows}`)).toEqual([
    "10000000 1",
    "0 2",
    "20000000 2",
  ]);
  expect(tried.sink.deadLetters.map(({ step }) => step)).toEqual(["tens"]);
});

test("what a sort cannot do is refused before anything is read", async () => {
  const Nested = t.record({ at: t.timestamp(), tags: t.list(t.int32()) });
  const refusal = (steps: Parameters<typeof trial<Infer<typeof Nested>>>[1]) =>
    runInMemory(trial(Nested, steps).program, { input: [] });
  await expect(refusal((rows) => rows.sort("s", []))).rejects.toThrow("the fields to sort by");
  await expect(refusal((rows) => rows.sort("s", ["tags"]))).rejects.toThrow("values that have an order");
  await expect(refusal((rows) => rows.sort("s", ["at"]).eventTime("at"))).rejects.toThrow("before the sort s");
  await expect(
    refusal((rows) => rows.keyBy("at").joinTable("j", rows.select("at").sort("s", ["at"]).keyBy("at"))),
  ).rejects.toThrow("Sort after the join");
  const followed = await trial(Nested, (rows) => rows.sort("s", ["at"])).run({ until: "follow" });
  expect(followed).toMatchObject({ kind: "failed", error: { code: "SORT_ENDLESS" } });
});
