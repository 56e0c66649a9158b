import { expect, test } from "vitest";
import { reference } from "../../bench/nexmark/reference.ts";
import { QUERIES } from "../../bench/versus/parts.ts";
import { runInMemory } from "../../src/testing/index.ts";
import { events } from "./nexmark-events.ts";

const expected = reference(events);
const input = events.map((made) => JSON.stringify(made));

const plain = ([name, value]: [string, unknown]) =>
  typeof value === "bigint" ? Number(/^(at|window_)/.test(name) ? value / 1000n : value) : value;
const sorted = (rows: readonly (readonly unknown[])[]) => rows.map((row) => JSON.stringify(row)).sort();

test.for(QUERIES)("Nexmark's %s gives the reference's rows", async (query) => {
  const example = await import(`../../examples/nexmark/${query}.ts`);
  const { tables, deadLetters } = await runInMemory(example.default, { input, workers: 2, batchSize: 500 });
  const rows = Object.values(tables)[0].map((row) => Object.entries(row).map(plain));
  const last = query === "q4" ? [...new Map(rows.map((row) => [row[0], row])).values()] : rows;
  expect(deadLetters).toEqual([]);
  expect(expected[query].length).toBeGreaterThan(4);
  expect(sorted(last)).toEqual(sorted(expected[query]));
});
