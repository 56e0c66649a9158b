import fc from "fast-check";
import { expect } from "vitest";
import { json, pipeline, type RunOptions, run, type Stream, t, toIso } from "../../src/index.ts";
import { MemorySink, MemorySource } from "../../src/testing/index.ts";
import { scratchFolder } from "../support/scratch.ts";

export const Event = t.record({ id: t.int32(), k: t.string().nullable(), v: t.int32().nullable(), at: t.timestamp() });
export type Events = Stream<typeof Event.value>;

/** `at` is in seconds. */
export interface Row {
  id: number;
  k: string | null;
  v: number | null;
  at: number;
}

export const us = (seconds: number) => BigInt(seconds) * 1_000_000n;
export const textOf = <R extends { at: number }>(row: R) => JSON.stringify({ ...row, at: toIso(us(row.at)) });

/** Rows that drift forward in time from before 1970, some far out of order. */
export const rows = fc
  .array(
    fc.record({
      k: fc.constantFrom("a", "b", "c", "a longer key", null),
      v: fc.option(fc.integer({ min: -9, max: 9 })),
      step: fc.constantFrom(0, 0, 1, 1, 2, 7),
      back: fc.constantFrom(0, 0, 0, 1, 2, 3, 5, 12),
    }),
    { minLength: 20, maxLength: 90, size: "max" },
  )
  .map((list) => {
    let now = -15;
    return list.map(({ k, v, step, back }, id): Row => {
      now += step;
      return { id, k, v, at: now - back };
    });
  });

/** Each row with the watermark just before it. */
export function stamped(list: readonly Row[], lateness: number) {
  let watermark = -Infinity;
  return list.map((row) => {
    const before = watermark;
    watermark = Math.max(watermark, row.at - lateness);
    return { ...row, watermark: before };
  });
}

/** The input is cut into runs, each with settings of its own. */
export const runs = fc.array(
  fc.record({
    batchSize: fc.constantFrom(1, 3, 10, 1000),
    workers: fc.integer({ min: 1, max: 4 }),
    optimize: fc.boolean(),
    stateMemory: fc.constantFrom(1, 1e9, 1e9, 1e9),
    checkpointBytes: fc.constantFrom(700, 1e9),
    share: fc.integer({ min: 1, max: 5 }),
  }),
  { minLength: 1, maxLength: 3 },
);
export type Runs = typeof runs extends fc.Arbitrary<infer Value> ? Value : never;

type Steps = (events: Events, sink: MemorySink) => Pick<Events, "to">;

export function trial(steps: Steps) {
  const source = new MemorySource({ format: json(Event), drains: false });
  const sink = new MemorySink();
  const state = scratchFolder();
  const start = (options: RunOptions = {}, other = steps) =>
    run(
      pipeline("keyed", (p) => other(p.from(source), sink).to(sink.table("out"))),
      { state, workers: 1, maxRejected: 1, ...options },
    );
  return {
    source,
    sink,
    start,
    async load(more: readonly Row[], options: RunOptions = {}, partition = "0") {
      source.append(more.map(textOf), partition);
      const outcome = await start(options);
      if (outcome.kind === "failed") throw outcome.error;
      expect(outcome.kind).toBe("done");
    },
    out: () => sink.rows("out"),
    /** The offsets of the records that became dead letters. */
    refused: () => sink.deadLetters.map(({ origin }) => Number(origin.split("@")[1])).sort((a, b) => a - b),
  };
}

/** Loads the rows over several runs, the last of which drains. */
export async function loaded(list: readonly Row[], settings: Runs, steps: Steps) {
  const tried = trial(steps);
  const total = settings.reduce((sum, { share }) => sum + share, 0);
  let done = 0;
  for (const { share, batchSize, ...options } of settings) {
    const part = list.slice(
      Math.floor((list.length * done) / total),
      Math.floor((list.length * (done + share)) / total),
    );
    done += share;
    tried.source.batchSize = batchSize;
    await tried.load(part, { ...options, drain: done === total });
  }
  return tried;
}

/** For comparing rows in any order. */
export function sorted(list: readonly object[]): string[] {
  const plain = (_: string, value: unknown) => (typeof value === "bigint" ? `${value}n` : value);
  return list
    .map((row) =>
      JSON.stringify(
        Object.entries(row).sort(([a], [b]) => (a < b ? -1 : 1)),
        plain,
      ),
    )
    .sort();
}

export function check(body: (list: Row[], settings: Runs, lateness: number) => Promise<void>): Promise<void> {
  const property = fc.asyncProperty(rows, runs, fc.constantFrom(0, 2, 6), body);
  const { SEED = 1, RUNS = 12 } = process.env;
  return fc.assert(property, { seed: Number(SEED), numRuns: Number(RUNS), endOnFailure: true });
}
