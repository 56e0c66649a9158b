import { readdirSync, readFileSync } from "node:fs";
import { run, runStaged } from "onceflow";
import { MemorySink, MemorySource } from "onceflow/testing";
import { expect, test } from "vitest";
import { withConnectors } from "../../src/testing/swap.ts";
import { events } from "../plan/nexmark-events.ts";
import { scratchFolder } from "../support/scratch.ts";

const FOLDER = new URL("../../examples/", import.meta.url);
const lines = (name: string) =>
  readFileSync(new URL(`data/${name}.jsonl`, FOLDER), "utf8")
    .trim()
    .split("\n");

const INPUTS: Record<string, string[]> = {
  "first-contacts.ts": lines("messages"),
  "order-lines.ts": lines("baskets"),
  "sales.ts": lines("orders"),
  "paged-api.ts": [1, 2, 3].map((id) => `{"id":${id},"type":"sale","at":"2024-05-01T10:00:0${id}Z"}`),
};
const NEXMARK = events.map((event) => JSON.stringify(event));

/** These export no pipeline. The workflow is compared through the command line. */
const OTHERS = ["nexmark/site.ts", "nightly.ts", "redis-sink.ts"];
const EXAMPLES = (readdirSync(FOLDER, { recursive: true }) as string[]).filter(
  (name) => name.endsWith(".ts") && !OTHERS.includes(name),
);

test.for(EXAMPLES)("%s gives the same rows staged as streamed", async (name) => {
  const { default: example } = await import(new URL(name, FOLDER).href);
  const records = name.startsWith("nexmark/") ? NEXMARK : INPUTS[name];
  const outputs = [];
  for (const how of [run, runStaged]) {
    const [sink, tables] = [new MemorySink(), new Set<string>()];
    const program = withConnectors(example, {
      source: ({ id, format }) => Object.assign(new MemorySource({ format, records, batchSize: 500 }), { id }),
      target: ({ name }) => tables.add(name) && sink.table(name),
    });
    const outcome = await how(program, { state: scratchFolder(), workers: 1, checkpointBytes: 400_000 });
    if (outcome.kind === "failed") throw outcome.error;
    outputs.push({ tables: [...tables].map((table) => sink.rows(table)), letters: sink.deadLetters });
  }
  const [streamed, staged] = outputs;
  expect(streamed.tables.map(({ length }) => length > 0)).not.toContain(false);
  expect(staged).toEqual(streamed);
});
