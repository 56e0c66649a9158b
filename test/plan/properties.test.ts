import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { count, sum, t, tumbling } from "../../src/index.ts";
import { declare, LEAVES, type Op, opsOf, type Row, reference, shape } from "./programs.ts";
import { recordOf, trial } from "./running.ts";

// Each test is hundreds of runs, and each of those syncs to disk.
vi.setConfig({ testTimeout: 300_000 });

const SEED = Number(process.env.SEED ?? 20_240_611);
const SCALE = Number(process.env.SCALE ?? 1);

const row = fc.record(
  {
    k: fc.nat(30).map((k) => `k${k}`),
    v: fc.nat(1_000_000).map((v) => v % 101),
    n: fc.option(fc.bigInt(0n, 50n)),
    tags: fc.option(fc.array(fc.nat(40), { maxLength: 4 })),
  },
  { noNullPrototype: true },
);

/** Each phase is a run of its own, which goes on from the last one's checkpoint. */
const phases = fc.array(
  fc.record({
    rows: fc.array(row, { minLength: 1, maxLength: 30, size: "max" }),
    batchSize: fc.constantFrom(1, 3, 8, 1000),
    options: fc.record({
      workers: fc.integer({ min: 1, max: 4 }),
      optimize: fc.boolean(),
      bufferBytes: fc.constantFrom(1, 300, 1 << 22),
      checkpointBytes: fc.constantFrom(400, 1 << 22),
    }),
  }),
  { minLength: 1, maxLength: 3 },
);

/** A second table takes a few fields from halfway, so that the planner has something to drop. */
const few = fc.subarray(["k", "v", "n", "tags"] as const);

async function agrees(programs: fc.Arbitrary<[Op[], Op[]]>, numRuns: number) {
  let compared = 0;
  const property = fc.asyncProperty(programs, few, few, phases, async ([head, tail], early, late, runs) => {
    const tried = trial(t.record(shape), (stream, sink) => {
      const half = declare(stream, head, "a");
      half.select(...early).to(sink.table("half"));
      return declare(half, tail, "b").select("k", ...late);
    });
    for (const { rows, batchSize, options } of runs) {
      tried.source.append(rows.map(recordOf));
      tried.source.batchSize = batchSize;
      const outcome = await tried.run(options);
      if (outcome.kind === "failed") throw outcome.error;
      expect(outcome.kind).toBe("done");
    }
    const letters: string[] = [];
    const input = runs.flatMap(({ rows }) => rows).map((row, origin) => ({ origin, row, parents: [] }));
    const half = reference(input, head, "a", letters);
    const out = reference(half, tail, "b", letters);
    const picked = (names: readonly (keyof Row)[]) => (item: { row: Row }) =>
      Object.fromEntries(names.map((name) => [name, item.row[name]]));
    expect(tried.sink.rows("half")).toEqual(half.map(picked(early)));
    expect(tried.sink.rows("out")).toEqual(out.map(picked(["k", ...late])));
    const made = tried.letters().map(([origin, step]) => `${origin} ${step}`);
    expect(made.sort()).toEqual(letters.sort());
    compared += out.length;
  });
  await fc.assert(property, { seed: SEED, numRuns: numRuns * SCALE });
  expect(compared).toBeGreaterThan(numRuns);
}

test.for(LEAVES)("%s equals its reference on any batches and workers, over restarts", (leaf) =>
  agrees(fc.tuple(opsOf([leaf], 0), fc.constant([])), 8),
);

test("random chains, diamonds, nests and sub-flows equal their reference", () =>
  agrees(fc.tuple(opsOf(LEAVES, 1), opsOf(LEAVES, 2)), 70));

test("rows of one origin keep their order through one exchange after another", () => {
  const leaves = ["flatMap", "rekey", "spread", "dedupeByBoth", "dedupeByBoth"] as const;
  return agrees(fc.tuple(opsOf(leaves, 1), opsOf(leaves, 1)), 50);
});

test("windows hold the same rows, and find the same ones late, however they are run", async () => {
  const start = Date.parse("2024-01-01T00:00:00Z");
  let late = 0;
  const property = fc.asyncProperty(opsOf(LEAVES, 1), phases, async (ops, runs) => {
    const windowed = () =>
      trial(t.record({ ...shape, at: t.timestamp() }), (stream) =>
        declare(stream.eventTime("at", { lateness: "3s" }) as never, ops, "a")
          .keyBy("k")
          .window(tumbling("5s"))
          .aggregate("window", { rows: count(), total: sum("v") }),
      );
    const [plain, varied] = [windowed(), windowed()];
    let second = 0;
    for (const { rows, batchSize, options } of runs) {
      const records = rows.map((row) => recordOf({ ...row, at: new Date(start + 1000 * (second++ - (row.v % 12))) }));
      for (const { source } of [plain, varied]) source.append(records);
      varied.source.batchSize = batchSize;
      expect(await varied.run(options)).toMatchObject({ kind: "done" });
    }
    await varied.run({ drain: true, workers: 2 });
    await plain.run({ drain: true, optimize: false });
    expect(varied.sink.rows("out").map(recordOf).sort()).toEqual(plain.sink.rows("out").map(recordOf).sort());
    expect(varied.letters().sort()).toEqual(plain.letters().sort());
    late += plain.letters().filter(([, step]) => step === "window").length;
  });
  await fc.assert(property, { seed: SEED, numRuns: 20 * SCALE });
  expect(late).toBeGreaterThan(0);
});
