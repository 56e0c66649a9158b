import { expect, test } from "vitest";
import type { Batch } from "../../src/data/batch.ts";
import { batchBytes, concatBatches, rowRange } from "../../src/data/select.ts";
import { t } from "../../src/data/t.ts";
import { batchOf } from "../../src/data/values.ts";
import type { OperatorContext } from "../../src/operators/operator.ts";
import type { OperatorNode } from "../../src/plan/plan.ts";
import type { Stream } from "../../src/plan/stream.ts";
import { trial } from "../plan/running.ts";

const Wide = t.record({ text: t.string(), items: t.list(t.int32()) });
const ROWS = 4;
const MiB = 1024 * 1024;

type WideStream = Stream<typeof Wide.value>;

/** Calls the first operator by hand, and gives what it emitted between pauses. */
async function bursts(steps: (stream: WideStream) => Pick<Stream<unknown>, "to">, rows = ROWS): Promise<Batch[][]> {
  const { nodes } = trial(Wide, steps).program.plan(undefined, { workers: 1, optimize: false });
  const [source, node] = nodes as [OperatorNode, OperatorNode];
  const emitted: Batch[][] = [];
  const context: Partial<OperatorContext> = {
    input: source.outputs[0],
    outputs: node.outputs,
    signal: new AbortController().signal,
    emit: (batch) => void emitted.at(-1)?.push(batch),
  };
  const operator = node.create(context as OperatorContext);
  const row = { text: "x".repeat(20_000), items: Array.from({ length: 300 }, (_, i) => i) };
  const origins = rowRange(0, rows).map((i) => 2 * i);
  const watermarks = Float64Array.from(origins, (origin) => origin * 1000);
  const batch = { ...batchOf(source.outputs[0], Array(rows).fill(row)), origins, watermarks };
  for (let cursor: number | undefined = 0; cursor !== undefined; ) {
    emitted.push([]);
    const pause = operator.push(batch, cursor);
    await pause?.until;
    cursor = pause?.cursor;
  }
  return emitted;
}

const blown = { big: t.string() };

test.for<[string, (s: WideStream) => Pick<Stream<unknown>, "to">, number, number]>([
  [
    "flatMap of a wide row",
    (s) => s.flatMap(["items"], { i: t.int32() }, (r) => r.items.map((i) => ({ i }))),
    ROWS,
    300,
  ],
  ["flatMap to wide rows", (s) => s.flatMap(["text"], blown, (r) => Array(10).fill({ big: r.text })), 100, 10],
  ["explode", (s) => s.explode("items", { keep: ["text"] }), ROWS, 300],
  ["derive", (s) => s.derive(["text"], blown, (r) => ({ big: r.text.repeat(10) })), 100, 1],
  ["lookup", (s) => s.lookup(["text"], blown, async (r) => ({ big: r.text.repeat(10) }), { concurrency: 2 }), 100, 1],
])("%s pauses after a few MiB, and keeps origins and watermarks", async ([, steps, rows, each]) => {
  const emitted = await bursts(steps, rows);
  const sizes = emitted.map((burst) => burst.reduce((sum, batch) => sum + batchBytes(batch), 0));
  expect(sizes.reduce((sum, size) => sum + size)).toBeGreaterThan(18 * MiB);
  expect(Math.max(...sizes)).toBeLessThan(5 * MiB);
  const all = concatBatches(emitted.flat());
  const origins = Array.from({ length: rows * each }, (_, i) => 2 * Math.floor(i / each));
  expect([...(all.origins ?? [])]).toEqual(origins);
  expect([...(all.watermarks ?? [])]).toEqual(origins.map((origin) => origin * 1000));
});
