import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { run, runStaged, type Source } from "../../src/index.ts";
import { Stage } from "../../src/testing/stage.ts";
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

/** Spools know a source by its step's id. */
const underItsOwnId = (standIn: Source) => Object.assign(standIn, { id: standIn.id.replace("memory:", "") });

test.for(EXAMPLES)("%s gives the same rows staged as streamed", async (name) => {
  const { default: example } = await import(new URL(name, FOLDER).href);
  const input = name.startsWith("nexmark/") ? NEXMARK : INPUTS[name];
  const outputs = [];
  for (const how of [run, runStaged]) {
    const stage = new Stage(example, { input, batchSize: 500 });
    const options = { state: scratchFolder(), workers: 1, checkpointBytes: 400_000 };
    const outcome = await how(stage.pipeline({ source: underItsOwnId, sink: (sink) => sink }), options);
    if (outcome.kind === "failed") throw outcome.error;
    outputs.push(stage.output);
  }
  const [streamed, staged] = outputs;
  expect(Object.values(streamed.tables).filter((rows) => rows.length === 0)).toEqual([]);
  expect(staged).toEqual(streamed);
});
