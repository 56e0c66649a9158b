import { describe, expect, test } from "vitest";
import { startAt as parse } from "../../src/cli/load/start-at.ts";
import { load, run } from "../../src/index.ts";
import { kafka, type StartAt } from "../../src/sources/kafka/kafka.ts";
import { kafkaTool } from "../../src/testing/services/kafka.ts";
import { scratchDatabase } from "../support/database.ts";
import { brokers, kafkaClient, lacksKafka, scratchTopic, type Topic } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { releaseAfterTest, scratchFolder, uniqueName } from "../support/scratch.ts";
import { commitAs, expire } from "./admin.ts";
import { numbered, readAll, undecoded } from "./reading.ts";

test("the flag takes each kind of start point, and no guess", () => {
  const time = "2024-05-01T02:00:00+02:00";
  expect(["earliest", "latest", time, "0=120,1=0", "group:a:b"].map(parse)).toEqual([
    ...["earliest", "latest"],
    ...[{ time }, { offsets: { 0: 120, 1: 0 } }, { group: "a:b" }],
  ]);
  for (const text of ["", "120", "1714521600000", "group:", "0=-1", "0=1,00=2", "2024-05-01", "2024-05-01T00:00:00"])
    expect(() => parse(text), text).toThrow(/^Give /);
});

test.each<[unknown, string, string?]>([
  ["first", "must be"],
  [{ time: "1969-12-31T23:59:59.999Z" }, "from 1970"],
  [{ time: new Date(Number.NaN) }, "from 1970"],
  [{ time: new Date(), group: "g" }, "one of"],
  [{ offsets: { 0: 2 ** 53 } }, "whole number"],
  [{ offsets: { 0: 1 } }, "one topic", "many"],
])("the start point %j is refused", (startAt, words, set) => {
  expect(() => kafka({ brokers, topic: "t", format: undecoded, startAt: startAt as StartAt, set })).toThrow(words);
});

describe.skipIf(lacksKafka())("a new pipeline starts", () => {
  const from = async (topic: Topic, startAt: StartAt) =>
    (await readAll(topic, undefined, { startAt })).values().sort().join("");
  const refused = (topic: Topic, startAt: StartAt, words: string) =>
    expect(from(topic, startAt)).rejects.toMatchObject({ kind: "usage", message: expect.stringContaining(words) });

  /** Partition 0 holds a, c and e, partition 1 holds b, d and f, and partition 2 nothing. */
  async function letters(): Promise<Topic> {
    const topic = await scratchTopic({ partitions: 3 });
    await topic.produce([..."abcdef"].map((value, i) => ({ value, partition: i % 2 })));
    return topic;
  }

  test("at a time, in each partition", async () => {
    const topic = await scratchTopic({ partitions: 3 });
    const base = Date.now() - 60_000;
    const at = (value: string, partition: number, after: number) => ({
      value,
      partition,
      timestamp: `${base + after}`,
    });
    await topic.produce([at("a", 0, 0), at("b", 0, 10), at("c", 0, 5), at("d", 0, 11), at("e", 1, 9), at("f", 2, 20)]);
    const time = new Date(base + 10);
    expect(await from(topic, { time })).toBe("bcdf");
    expect(await from(topic, { time: time.toISOString().replace("Z", "001Z") })).toBe("df");
    expect(await from(topic, { time: new Date(0) })).toBe("abcdef");
    await refused(topic, { time: new Date(Date.now() + 60_000) }, "still to come");

    await expire(topic, 2);
    const { notices, values } = await readAll(topic, undefined, { startAt: { time: new Date(base) } });
    expect({ notices, values: values().sort() }).toEqual({ notices: ["KAFKA_START_TRIMMED"], values: [..."cdef"] });
  });

  test("at offsets, which must lie in the logs", async () => {
    const topic = await letters();
    expect(await from(topic, { offsets: { 0: 1, 1: 3 } })).toBe("ce");
    await refused(topic, { offsets: { 0: 1 } }, `no offset for ${topic.name}[1]`);
    await refused(topic, { offsets: { 0: 1, 1: 4 } }, "past the end");
    await refused(topic, { offsets: { 0: 1, 1: 1, 3: 0 } }, "no partition 3");
    await expire(topic, 2);
    await refused(topic, { offsets: { 0: 1, 1: 1 } }, "Kafka has deleted");
  });

  test("where a group stopped, and not while it runs", async () => {
    const [topic, other, group] = [await letters(), await letters(), uniqueName()];
    await refused(topic, { group }, "no consumer group");
    await commitAs(group, topic, [2]);
    await refused(topic, { group }, `no offset for ${topic.name}[1]`);
    await refused(other, { group }, "never read it");
    await commitAs(group, topic, [2, 1]);
    expect(await from(topic, { group })).toBe("def");
    expect(await topic.committed(group)).toEqual([2, 1, -1]);

    const consumer = kafkaClient().consumer({ groupId: group, maxWaitTimeInMs: 50 });
    releaseAfterTest(() => consumer.disconnect());
    await consumer.subscribe({ topic: topic.name });
    await consumer.run({ autoCommit: false, eachMessage: async () => {} });
    await refused(topic, { group }, "Stop its consumers");
  });

  test("where a Java consumer of the newer group protocol stopped, and not while it runs", async () => {
    const [topic, group] = [await scratchTopic(), uniqueName()];
    const consumer = kafkaTool("org.apache.kafka.tools.consumer.ConsoleConsumer", [
      ...["--bootstrap-server", brokers[0], "--topic", topic.name, "--group", group, "--from-beginning"],
      ...["--consumer-property", "group.protocol=consumer", "--max-messages", "2", "--timeout-ms", "40000"],
    ]);
    await until("the consumer", async () => (await from(topic, { group }).catch(String)).includes("is active"));
    await topic.produce([..."abcd"]);
    await consumer;
    expect(await from(topic, { group })).toBe("cd");
  });

  test("once: later runs resume, and later topics are read whole", async () => {
    const [db, group, state] = [await scratchDatabase(), uniqueName(), scratchFolder()];
    const [read, empty, later] = await Promise.all([scratchTopic(), scratchTopic(), scratchTopic()]);
    const notices: string[] = [];
    const loaded = async (...topics: Topic[]) => {
      const pattern = topics.map(({ name }) => name).join("|");
      const source = { kind: "kafka", brokers, topics: pattern, startAt: { group } } as const;
      const outcome = await run(load("all", { source, target: db.url, table: "{topic}" }), {
        state,
        until: "end",
        onEvent: (event) => event.kind === "notice" && notices.push(event.code),
      });
      expect(outcome).toMatchObject({ kind: "done" });
      return Promise.all(topics.map(({ name }) => db.count(name)));
    };
    await read.produce(numbered(0, 5));
    await commitAs(group, read, [3]);
    expect(await loaded(read, empty)).toEqual([2, 0]);
    await commitAs(group, read, [0]);
    for (const topic of [read, empty, later]) await topic.produce(numbered(5, 6));
    expect(await loaded(read, empty, later)).toEqual([3, 1, 1]);
    expect(notices).toEqual(["KAFKA_RESUMED"]);
  });
});
