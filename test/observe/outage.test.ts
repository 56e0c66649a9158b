import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { OnceflowError } from "../../src/data/errors.ts";
import { json } from "../../src/data/formats/json/json.ts";
import { t } from "../../src/data/t.ts";
import { pipeline } from "../../src/plan/pipeline.ts";
import { file } from "../../src/sources/file/file.ts";
import { kafka } from "../../src/sources/kafka/kafka.ts";
import { MemorySink } from "../../src/testing/memory-sink.ts";
import { folderWith, lines } from "../cli/workspace.ts";
import { expire } from "../kafka/admin.ts";
import { brokers, kafkaProducer, lacksKafka, scratchTopic, withAdmin } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { watching } from "./watching.ts";

const format = json(t.record({ id: t.int32() }));
const HOUR = 3_600_000;

/** Fails its next commit, and takes no connection from then on. */
function outage() {
  const sink = new MemorySink();
  const connect = sink.connect.bind(sink);
  const down = new OnceflowError("passing", "LINK_LOST", "The target is down.");
  const onEvent = ({ phase }) => {
    if (phase !== "prepare") return;
    sink.connect = () => Promise.reject(down);
    throw down;
  };
  let failing = true;
  return {
    copying: (source) => pipeline("p", (p) => p.from(source).to(sink.table("out"))),
    options: { onEvent: (event) => failing && onEvent(event) },
    end() {
      failing = false;
      sink.connect = connect;
    },
  };
}

it("sees a file's lag grow while the target is down, and fall once it is back", async () => {
  const line = lines({ id: 1 });
  const path = join(folderWith({ "in.jsonl": line }), "in.jsonl");
  const { copying, options, end } = outage();
  const { metric } = await watching(copying(file({ path, format })), { metrics: 0 }, options);
  await until("the error", () => metric("error"));
  appendFileSync(path, line.repeat(99));
  await until("the lag", async () => (await metric("lag_bytes")) === 100 * line.length);
  end();
  await until("the rows", async () => (await metric("committed_rows_total")) === 100);
  await until("no lag", async () => (await metric("lag_bytes")) === 0);
});

it.skipIf(lacksKafka())("follows a topic's lag and retention while the target is down", async () => {
  const topic = await scratchTopic({ config: { "retention.ms": String(10 * HOUR) } });
  const producer = await kafkaProducer();
  const send = (count: number) =>
    producer.send({ topic: topic.name, messages: Array.from({ length: count }, () => ({ value: '{"id":1}' })) });
  const { copying, options } = outage();
  const source = kafka({ brokers, topic: topic.name, format });
  const { metric } = await watching(copying(source), { metrics: 0 }, options);
  await send(1);
  await until("the error", () => metric("error"));
  const configEntries = [{ name: "retention.ms", value: String(2 * HOUR) }];
  await withAdmin((admin) =>
    admin.alterConfigs({ validateOnly: false, resources: [{ type: 2, name: topic.name, configEntries }] }),
  );
  await send(6);
  await until("the lag", async () => (await metric("lag_records")) === 7);
  await until("the new retention", async () => Math.abs(((await metric("retention_left_seconds")) ?? 0) - 7200) < 300);
});

it.skipIf(lacksKafka())("has no time left once a record that is not committed has been deleted", async () => {
  const topic = await scratchTopic();
  const producer = await kafkaProducer();
  const session = await kafka({ brokers, topic: topic.name, format }).connect({
    pipeline: "p",
    until: "follow",
    memo: new Map(),
    signal: new AbortController().signal,
    notice() {},
  });
  const { positions } = await session.inspect(undefined);
  for (const id of [1, 2]) await producer.send({ topic: topic.name, messages: [{ value: `{"id":${id}}` }] });
  expect(await session.deadline?.(positions)).toBeGreaterThan(Date.now() + HOUR / 2);
  await expire(topic, 1);
  expect(await session.deadline?.(positions)).toBeLessThanOrEqual(Date.now());
  await session.close();
});
