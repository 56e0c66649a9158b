import fc from "fast-check";
import { expect, test } from "vitest";
import { count, json, pipeline, run, type Sources, session, sum, t, tumbling } from "../../src/index.ts";
import { runStaged } from "../../src/staged/api.ts";
import { MemorySink, MemorySource } from "../../src/testing/index.ts";
import { declare, LEAVES, opsOf, shape } from "../plan/programs.ts";
import { recordOf } from "../plan/running.ts";
import { scratchFolder } from "../support/scratch.ts";
import { contentsOf, Sale, START, sales } from "./sales.ts";

async function bothWays(tables: string[], steps: (p: Sources, sink: MemorySink) => void, checkpointBytes = 1500) {
  const [streamed, staged] = [new MemorySink(), new MemorySink()];
  for (const [sink, how] of [
    [streamed, run],
    [staged, runStaged],
  ] as const) {
    const program = pipeline("both", (p) => steps(p, sink));
    // Rewrites would drop unused fields from the dead letters that hold a row.
    const options = { workers: 1, optimize: false, maxRejected: 1, checkpointBytes };
    const outcome = await how(program, { state: scratchFolder(), ...options });
    if (outcome.kind === "failed") throw outcome.error;
  }
  return [contentsOf(streamed, ...tables), contentsOf(staged, ...tables)];
}

const input = <Row>(name: string, format: ReturnType<typeof json<Row>>, records: string[] | Record<string, string[]>) =>
  new MemorySource({ name, format, records, batchSize: 7 });

test("joins of several sources, sessions and partitions give the same", async () => {
  const Price = t.record({ sku: t.string(), cents: t.int32() });
  const prices = [0, 1, 2, 3].map((n) => recordOf({ sku: `s${n}`, cents: n }));
  const tables = ["priced", "sessions", "paired"];
  const results = await bothWays(tables, (p, sink) => {
    const left = p
      .from(input("a", json(Sale), { 0: sales(0, 60), 1: sales(30, 90) }))
      .eventTime("at", { lateness: "1m" });
    const right = p.from(input("b", json(Sale), sales(0, 90))).eventTime("at", { lateness: "1m" });
    const table = p.from(input("z", json(Price), prices));
    left.keyBy("sku").joinTable("priced", table.keyBy("sku"), { kind: "left" }).to(sink.table("priced"));
    left.keyBy("sku").window(session("6s")).aggregate("sessions", { n: count() }).to(sink.table("sessions"));
    const others = right.select("id", "at").rename({ at: "other" }).keyBy("id");
    left.keyBy("id").join("paired", others, { after: "5s", kind: "left" }).to(sink.table("paired"));
  });
  const [streamed, staged] = results.map((result) => ({
    ...result,
    tables: result.tables.map((rows) => rows.map(recordOf).sort()),
  }));
  expect(staged).toEqual(streamed);
  expect(staged.tables.map(({ length }) => length > 4)).toEqual([true, true, true]);
});

test("random chains, diamonds, nests and sub-flows give the same", async () => {
  const row = fc.record(
    {
      k: fc.nat(30).map((k) => `k${k}`),
      v: fc.nat(100),
      n: fc.option(fc.bigInt(0n, 50n)),
      tags: fc.option(fc.array(fc.nat(40), { maxLength: 4 })),
    },
    { noNullPrototype: true },
  );
  const Timed = t.record({ ...shape, at: t.timestamp() });
  let compared = 0;
  const property = fc.asyncProperty(
    opsOf(LEAVES, 1),
    fc.array(row, { minLength: 10, maxLength: 40 }),
    async (ops, rows) => {
      const records = rows.map((row, n) => recordOf({ ...row, at: new Date(START + 1000 * (n - (row.v % 12))) }));
      const [streamed, staged] = await bothWays(
        ["rows", "sums"],
        (p, sink) => {
          const end = declare(
            p.from(input("a", json(Timed), records)).eventTime("at", { lateness: "3s" }) as never,
            ops,
            "a",
          );
          end.to(sink.table("rows"));
          end
            .keyBy("k")
            .window(tumbling("5s"))
            .aggregate("sums", { total: sum("v") })
            .to(sink.table("sums"));
        },
        900,
      );
      expect(staged).toEqual(streamed);
      compared += staged.tables[1].length;
    },
  );
  await fc.assert(property, { seed: Number(process.env.SEED ?? 7), numRuns: 6 * Number(process.env.SCALE ?? 1) });
  expect(compared).toBeGreaterThan(12);
});
