import { describe, expect, test } from "vitest";
import { avg, count, json, max, min, pipeline, run, session, sliding, sum, t, tumbling } from "../../src/index.ts";
import { MemorySink, MemorySource } from "../../src/testing/index.ts";
import { scratchFolder } from "../support/scratch.ts";
import { type Events, textOf, trial, us } from "./keyed-trial.ts";

const at = (seconds: number, k = "a") => ({ id: 0, k, v: 1, at: seconds });
const counting = (
  s: Events,
  windows: Parameters<ReturnType<Events["keyBy"]>["window"]>[0] = tumbling("1m"),
  name = "w",
) => s.eventTime("at").keyBy("k").window(windows).aggregate(name, { n: count() });
const firstMinute = (n: bigint, k = "a") => ({ k, window_start: 0n, window_end: us(60), n });

describe.each([1, 3])("with %i workers", (workers) => {
  test("an empty partition does not hold windows open", async () => {
    const tried = trial((s) => counting(s));
    tried.source.append([], "empty");
    await tried.load([at(10), at(70)], { workers });
    expect(tried.out()).toEqual([firstMinute(1n)]);
  });

  test("a slow partition with a backlog does", async () => {
    const tried = trial((s) => counting(s));
    tried.source.batchSize = 1;
    tried.source.append([at(10), at(70), at(200)].map(textOf), "fast");
    await tried.load([at(20), at(30)], { workers }, "slow");
    expect(tried.out()).toContainEqual(firstMinute(3n));
    expect(tried.refused()).toEqual([]);
  });

  test("one wrong clock is a dead letter, and does not move time", async () => {
    const tried = trial((s) => counting(s));
    await tried.load([at(10), at(Date.UTC(2099, 0) / 1000), at(20)], { workers, drain: true });
    expect(tried.out()).toEqual([firstMinute(2n)]);
    expect(tried.sink.deadLetters).toMatchObject([{ reason: expect.stringContaining("ahead of the clock") }]);
  });

  test("the watermark survives a restart", async () => {
    const tried = trial((s) => counting(s));
    await tried.load([at(10), at(70)], { workers: 4 - workers });
    await tried.load([at(20), at(20, "b")], { workers });
    expect(tried.out()).toEqual([firstMinute(1n)]);
    expect(tried.refused()).toEqual([2, 3]);
  });

  test.each([tumbling("1m"), session("50s")])(
    "a drained $kind window is never emitted again, and time goes on",
    async (windows) => {
      const tried = trial((s) => counting(s, windows).select("k", "n"));
      await tried.load([at(10)], { workers: 4 - workers, drain: true });
      await tried.load([at(20), at(21), at(22, "b"), at(70), at(71)], { workers, drain: true });
      await tried.load([at(23, "b")], { workers, drain: true });
      expect(
        tried
          .out()
          .map(({ k, n }) => `${k}${n}`)
          .sort(),
      ).toEqual(["a1", "a2", "b1"]);
      expect(tried.refused()).toEqual([1, 2, 6]);
    },
  );
});

test("a drain does not make dedupe forget", async () => {
  const tried = trial((s) => s.eventTime("at").dedupe("d", ["k"], { expireAfter: "1h" }));
  await tried.load([at(10)], { drain: true });
  await tried.load([at(20)], { drain: true });
  expect(tried.out()).toHaveLength(1);
});

test.each<[string, (s: Events) => Pick<Events, "to">, string]>([
  ["window size", (s) => counting(s, tumbling("2m")), "windows of 2m"],
  ["key", (s) => s.eventTime("at").keyBy("id").window(tumbling("1m")).aggregate("w", { n: count() }), "(id: int32)"],
  ["step name", (s) => counting(s, tumbling("1m"), "renamed"), "step w is gone"],
  [
    "aggregate",
    (s) =>
      s
        .eventTime("at")
        .keyBy("k")
        .window(tumbling("1m"))
        .aggregate("w", { n: sum("v") }),
    "sum(v: int32)",
  ],
])("another %s is refused with the difference, and a new stateless step resumes", async (_, changed, difference) => {
  const tried = trial((s) => counting(s));
  await tried.load([at(10)]);
  const outcome = await tried.start({}, changed);
  expect(outcome.kind === "conflict" && outcome.conflicts.map(({ what }) => what).join()).toContain(difference);
  tried.source.append([at(20)].map(textOf));
  await tried.start({ drain: true }, (s) =>
    counting(
      s.filter(["id"], () => true),
      tumbling("60s"),
    ),
  );
  expect(tried.out()).toEqual([firstMinute(2n)]);
});

describe("exact numbers", () => {
  const Amount = t.record({ k: t.decimal(), big: t.int64(), amount: t.decimal(), at: t.timestamp() });
  const MAX = 2n ** 63n - 1n;
  const record = (k: string, big: bigint, amount: string) =>
    `{"k":${k},"big":${big},"amount":${amount},"at":"1970-01-01T00:00:01Z"}`;
  const setUp = (records: string[]) => {
    const source = new MemorySource({ format: json(Amount), records, batchSize: 1 });
    const [sink, state] = [new MemorySink(), scratchFolder()];
    const start = (aggregates: object) =>
      run(
        pipeline("exact", (p) =>
          p
            .from(source)
            .eventTime("at")
            .keyBy("k")
            .window(tumbling("1m"))
            .aggregate("w", aggregates as never)
            .to(sink.table("out")),
        ),
        { state, workers: 2, checkpointBytes: 1 },
      );
    return { sink, start };
  };

  test("every digit is kept, also past 64 bits on the way", async () => {
    const { sink, start } = setUp([
      record("1.0", MAX, "0.12345678901234567890123"),
      record("1.00", MAX, "1e2"),
      record("1", -MAX - 1n, "-0.10"),
    ]);
    await start({
      big: sum("big"),
      mean: avg("big"),
      low: min("big"),
      amount: sum("amount"),
      most: max("amount"),
      each: avg("amount"),
    });
    expect(sink.rows("out")).toMatchObject([
      {
        k: "1",
        big: MAX - 1n,
        mean: "3074457345618258602",
        low: -MAX - 1n,
        amount: "100.02345678901234567890123",
        most: "1e2",
        each: "33.34115226300411522630041",
      },
    ]);
  });

  test("a sum that overflows stops the run, and goes on as a decimal", async () => {
    const { sink, start } = setUp([record("1", MAX, "0"), record("1", 1n, "0")]);
    expect(await start({ big: sum("big") })).toMatchObject({ kind: "failed", error: { code: "SUM_OVERFLOW" } });
    expect(await start({ big: sum("big", { as: "decimal" }) })).toMatchObject({ kind: "done" });
    expect(sink.rows("out")).toMatchObject([{ big: "9223372036854775808" }]);
  });
});

test("a firing of more rows than a batch holds emits each once", async () => {
  const tried = trial((s) => s.eventTime("at").keyBy("id").window(tumbling("1m")).aggregate("w", { n: count() }));
  await tried.load(
    Array.from({ length: 20_000 }, (_, id) => ({ ...at(1), id })),
    { drain: true, stateMemory: 500_000 },
  );
  expect(tried.out()).toHaveLength(20_000);
  expect(new Set(tried.out().map(({ id }) => id)).size).toBe(20_000);
});

test.each<[string, (s: Events) => Pick<Events, "to">]>([
  ["needs event time", (s) => s.keyBy("k").window(tumbling("1m")).aggregate("w", { n: count() })],
  ["must be a timestamp", (s) => s.eventTime("k" as never)],
  ["more than 0", (s) => counting(s, tumbling("0s"))],
  ["Give the size first", (s) => counting(s, sliding("1s", "1m"))],
  ["more than 10000", (s) => counting(s, sliding("1d", "1s"))],
  ["sum needs numbers", (s) => s.keyBy("id").aggregate("a", { n: sum("k") })],
  ['a field "k" already', (s) => s.keyBy("k").aggregate("a", { k: count() })],
  ["same types", (s) => s.keyBy("k").joinTable("j", s.keyBy("id"))],
  ['two fields named "id"', (s) => s.keyBy("k").joinTable("j", s.keyBy("k"))],
])("a program that cannot run says: %s", async (message, steps) => {
  expect(await trial(steps).start()).toMatchObject({
    kind: "failed",
    error: { kind: "usage", message: expect.stringContaining(message) },
  });
});
