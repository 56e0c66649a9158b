import { expect, onTestFinished, test, vi } from "vitest";
import { load } from "../../src/load/load.ts";
import type { Pipeline } from "../../src/plan/plan.ts";
import { Waiting } from "../../src/sinks/postgres/upsert/waiting.ts";
import { databaseWith, done, ids, start } from "../postgres/loader.ts";
import { brokers, lacksKafka, scratchTopic } from "../support/kafka.ts";

const ROWS = 60_000;

test.skipIf(lacksKafka())("a topic whose rows wait in great number rests until their parents have come", async () => {
  const db = await databaseWith(`CREATE TABLE parent (id int PRIMARY KEY, pad text);
    CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent, pad text)`);
  const [parent, child] = await Promise.all([scratchTopic(), scratchTopic()]);
  const records = (more: (id: number) => object) =>
    ids(0, ROWS).map(({ id }) => JSON.stringify({ id, ...more(id), pad: "x".repeat(350) }));
  // Each topic is larger than what the two may read ahead together, and all children need the last parents.
  await parent.produce(records(() => ({})));
  await child.produce(records((id) => ({ parent: ROWS - 1 - (id % 100) })));
  const notes = vi.spyOn(Waiting.prototype, "note");
  onTestFinished(() => notes.mockRestore());

  const program = load("family", {
    source: { kind: "kafka", brokers, topics: `${parent.name}|${child.name}` },
    target: db.url,
    table: "{topic}",
    tables: { parent: { topic: parent.name }, child: { topic: child.name } },
    mode: "upsert",
    waitForParents: 600_000,
  });
  const pace = { until: "end", checkpointEvery: 500, checkpointBytes: 2_000_000 } as const;
  done(await start(program as Pipeline, pace).outcome);

  expect([await db.count("child"), await db.count("onceflow.dead_letters")]).toEqual([ROWS, 0]);
  const longest = Math.max(...notes.mock.calls.flatMap(([, , , queues]) => queues.map(({ count }) => count)));
  expect(longest).toBeGreaterThan(10_000);
  expect(longest).toBeLessThan(30_000);
});
