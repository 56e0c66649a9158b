import fc from "fast-check";
import { expect, test } from "vitest";
import { json, max, min, pipeline, run, session, sum, t, toIso } from "../../src/index.ts";
import { MemorySink, MemorySource } from "../../src/testing/index.ts";
import { scratchFolder } from "../support/scratch.ts";
import { us } from "./keyed-trial.ts";

const PLACES = 20;

/** Many are near the most that a double holds, or near one another. */
const amounts = fc.record({
  units: fc.oneof(
    fc.bigInt(-9999n, 9999n),
    fc.bigInt(10n ** 15n - 99n, 10n ** 15n - 1n),
    fc.bigInt(-(10n ** 13n), 10n ** 13n),
    fc.bigInt(10n ** 30n, 10n ** 30n + 9n),
  ),
  scale: fc.constantFrom(0, 0, 0, 2, 2, 7, 13, PLACES),
  exponent: fc.constantFrom(false, false, false, true),
  at: fc.integer({ min: 0, max: 39 }),
});
type Amount = typeof amounts extends fc.Arbitrary<infer Value> ? Value : never;

function plain(units: bigint, scale: number): string {
  const digits = `${units < 0n ? -units : units}`.padStart(scale + 1, "0");
  const point = digits.length - scale;
  return `${units < 0n ? "-" : ""}${digits.slice(0, point)}${scale > 0 ? "." : ""}${digits.slice(point)}`;
}

const spelt = ({ units, scale, exponent }: Amount) => (exponent ? `${units}e-${scale}` : plain(units, scale));
const exact = ({ units, scale }: Amount) => units * 10n ** BigInt(PLACES - scale);

function totalOf(list: readonly Amount[]): string {
  const scale = Math.max(...list.map((amount) => amount.scale));
  return plain(list.reduce((all, amount) => all + exact(amount), 0n) / 10n ** BigInt(PLACES - scale), scale);
}

function reference(list: readonly Amount[]) {
  const least = list.reduce((best, next) => (exact(next) < exact(best) ? next : best));
  const most = list.reduce((best, next) => (exact(next) > exact(best) ? next : best));
  return { total: totalOf(list), least: spelt(least), most: spelt(most) };
}

async function agrees(list: Amount[]): Promise<void> {
  const source = new MemorySource({ format: json(t.record({ v: t.decimal(), at: t.timestamp() })), drains: false });
  const sink = new MemorySink();
  const program = pipeline("decimals", (p) => {
    const rows = p.from(source);
    rows
      .keyBy()
      .aggregate("running", { total: sum("v"), least: min("v"), most: max("v") })
      .to(sink.table("running"));
    rows
      .eventTime("at", { lateness: "1m" })
      .keyBy()
      .window(session("3s"))
      .aggregate("sessions", { total: sum("v") })
      .to(sink.table("sessions"));
  });
  const state = scratchFolder();
  for (const [half, part] of [list.slice(0, 30), list.slice(30)].entries()) {
    source.append(part.map((amount) => `{"v":${spelt(amount)},"at":"${toIso(us(amount.at))}"}`));
    expect((await run(program, { state, workers: 1, drain: half === 1 })).kind).toBe("done");
  }
  expect(sink.rows("running")).toEqual(list.map((_, last) => reference(list.slice(0, last + 1))));
  const sessions = sink.rows("sessions") as { window_start: bigint; window_end: bigint; total: string }[];
  const within = sessions.map((row) => list.filter(({ at }) => us(at) >= row.window_start && us(at) < row.window_end));
  expect(within.flat()).toHaveLength(list.length);
  expect(sessions.map(({ total }) => total)).toEqual(within.map(totalOf));
}

test("sums and extremes of decimals are exact, over a restart and when sessions merge", () =>
  fc.assert(fc.asyncProperty(fc.array(amounts, { minLength: 60, maxLength: 60 }), agrees), { seed: 1, numRuns: 10 }));

test("a sum of short decimals stays exact past what a double holds", () =>
  agrees(
    Array.from({ length: 60 }, (_, i) => ({ units: 10n ** 15n - 1n, scale: 0, exponent: false, at: (i * 7) % 40 })),
  ));
