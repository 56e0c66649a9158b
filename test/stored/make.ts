import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { kafkaSink, type Pipeline, type RunEvent, type RunOptions, run } from "../../src/index.ts";
import { DatabaseFile } from "../../src/sinks/duckdb/file.ts";
import type { MemorySource } from "../../src/testing/index.ts";
import { ID, ids, opened, valuesIn } from "../kafka-sink/writing.ts";
import { scratchDatabase } from "../support/database.ts";
import { brokers, scratchTopic } from "../support/kafka.ts";
import { scratchFolder } from "../support/scratch.ts";
import { save } from "./bundle.ts";
import { dump } from "./dump.ts";
import { ALL, databases, HALF, lakeIn, nightly, operators, sales, sourceOf, staged } from "./scenes.ts";

// `npm run fixtures` runs this. Once a format is released, its fixtures must not be made again.

type Scene = { program: Pipeline; options: RunOptions };

/** Commits half of `HALF` everywhere, and dies just after deciding the rest: the outbox is full, and a sort still holds all. */
async function dieHalfWay(build: (source: MemorySource<unknown>) => Scene): Promise<void> {
  const source = sourceOf(HALF / 2);
  const connect = source.connect.bind(source);
  source.connect = async (context) => ({ ...(await connect({ ...context, until: "follow" })), finite: true });
  const { program, options } = build(source);
  let [records, appended] = [0, false];
  const onEvent = (event: RunEvent) => {
    if (event.kind === "checkpoint") records = event.run.records;
    if (event.kind !== "phase" || event.phase !== "follow") return;
    if (records === HALF) throw new Error("Died.");
    if (records === 0 || appended) return;
    appended = true;
    source.append(sales(HALF / 2, HALF));
  };
  const outcome = await run(program, { ...options, checkpointEvery: 300, onEvent });
  expect(outcome).toMatchObject({ error: { message: "Died." } });
}

const expectIn = (folder: string, calm: string) =>
  writeFileSync(join(folder, "expected.json"), JSON.stringify(lakeIn(calm)));

test("operators", async () => {
  const [folder, calm] = [scratchFolder(), scratchFolder()];
  const { program, options } = operators(calm, sourceOf(ALL));
  expect(await run(program, options)).toMatchObject({ kind: "done" });
  expectIn(folder, calm);
  await dieHalfWay((source) => operators(folder, source));
  save("operators", folder);
});

test.for(["postgres", "duckdb"] as const)("%s", async (lead) => {
  const [folder, db] = [scratchFolder(), await scratchDatabase()];
  await dieHalfWay((source) => {
    const { program, options } = databases(folder, source, db.url, lead);
    return { program, options: { ...options, state: scratchFolder() } };
  });
  await DatabaseFile.at(join(folder, "test.duckdb")).release();
  writeFileSync(join(folder, "postgres.sql"), await dump(db));
  save(lead, folder);
});

test("staged", async () => {
  const [folder, calm] = [scratchFolder(), scratchFolder()];
  expect((await staged(calm)).outcome).toMatchObject({ kind: "done" });
  expectIn(folder, calm);
  expect((await staged(folder, true)).outcome).toMatchObject({ kind: "stopped" });
  save("staged", folder);
});

test("workflow", async () => {
  const folder = scratchFolder();
  expect(await nightly(folder, true)).toMatchObject({ outcome: { kind: "stopped" }, ran: ["extract", "load"] });
  save("workflow", folder);
});

test("kafka", async () => {
  const [topic, markers] = await Promise.all([
    scratchTopic(),
    scratchTopic({ config: { "cleanup.policy": "compact" } }),
  ]);
  const sink = await opened(kafkaSink({ brokers, markers: markers.name }).topic(topic.name), ID, topic.name);
  await sink.write(1, ids(0, 2));
  const folder = scratchFolder();
  const [marker] = await valuesIn(markers);
  writeFileSync(join(folder, "marker"), (marker as string).replace(topic.name, "rows"));
  save("kafka", folder);
});
