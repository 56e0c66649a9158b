import { execFileSync } from "node:child_process";
import kafkajs from "kafkajs";
import { describe, expect, test } from "vitest";
import { Cluster, type TopicInfo } from "../../src/clients/kafka/cluster.ts";
import { type FetchedPartition, fetchRaw } from "../../src/clients/kafka/fetch.ts";
import type { Address } from "../../src/clients/kafka/options.ts";
import { kafkaTool } from "../../src/testing/services/kafka.ts";
import { kafkaProducer, lacksKafka, scratchTopic, type Topic } from "../support/kafka.ts";
import { lacks } from "../support/programs.ts";
import { releaseAfterTest } from "../support/scratch.ts";
import { numbered, positionAt, readAll } from "./reading.ts";
import { transactionalProducer, untilLogEnds } from "./transactions.ts";

const CODECS = ["none", "gzip", "snappy", "lz4", "zstd"];
const sent = numbered(0, 3000, "päd ".repeat(30));
const lines = `${sent.join("\n")}\n`;

async function fetchOnce(topic: Topic, offset: number, maxBytes: number) {
  const cluster = new Cluster(topic);
  releaseAfterTest(() => cluster.close());
  const { id, partitions } = (await cluster.topic(topic.name)) as TopicInfo;
  const [{ leader, leaderEpoch }] = partitions;
  const wanted = [{ index: 0, leaderEpoch, offset, lastEpoch: -1, maxBytes }];
  const request = { topicId: id, partitions: wanted, maxBytes, waitMs: 0 };
  const copies: (FetchedPartition & { bytes: Buffer })[] = [];
  await fetchRaw(cluster.link(leader as Address), request, ({ partitions: [fetched] }) => {
    copies.push({ ...fetched, bytes: Buffer.from(fetched.batches) });
  });
  return copies[0];
}

/** Also proves that the batches have this codec, and that the resumed read starts inside one. */
async function expectEachOnce(topic: Topic, codec: string) {
  expect((await readAll(topic)).values()).toEqual(sent);
  const { bytes } = await fetchOnce(topic, 1500, 1);
  const inside = Number(bytes.readBigInt64BE(0)) + 1;
  expect(CODECS[bytes.readInt16BE(21) & 7]).toBe(codec);
  expect(bytes.readInt32BE(57)).toBeGreaterThan(1);
  expect((await readAll(topic, (await positionAt(topic))(inside))).values()).toEqual(sent.slice(inside));
}

describe.skipIf(lacksKafka())("each record is read once, also from the middle of a batch,", () => {
  test.skipIf(lacks("java", "mvn")).each(CODECS.slice(1))("from Java with %s", async (codec) => {
    const topic = await scratchTopic();
    const batching = ["--batch-size", "200000", "--timeout", "5000", "--compression-codec", codec];
    await kafkaTool(
      "ConsoleProducer",
      ["--bootstrap-server", topic.brokers[0], "--topic", topic.name, ...batching],
      lines,
    );
    await expectEachOnce(topic, codec);
  });

  test.skipIf(lacks("kcat")).each(CODECS)("from librdkafka with %s", async (codec) => {
    const topic = await scratchTopic();
    const batching = ["-X", "linger.ms=200", "-X", `compression.codec=${codec}`];
    execFileSync("kcat", ["-P", "-b", topic.brokers[0], "-t", topic.name, ...batching], { input: lines });
    await expectEachOnce(topic, codec);
  });

  test("from kafkajs with gzip", async () => {
    const topic = await scratchTopic();
    const messages = sent.map((value) => ({ value }));
    await (await kafkaProducer()).send({ topic: topic.name, messages, compression: kafkajs.CompressionTypes.GZIP });
    await expectEachOnce(topic, "gzip");
  });
});

// The source rests on these habits of the library and the broker. A new version of either must pass them.
describe.skipIf(lacksKafka())("a raw fetch", () => {
  test("gives the first batch whole whatever the limit, and cuts a later one short", async () => {
    const topic = await scratchTopic();
    for (const letter of "ab") await topic.produce([letter.repeat(300_000)]);
    const first = await fetchOnce(topic, 0, 1);
    expect(first).toMatchObject({ errorCode: 0, highWatermark: 2, lastStable: 2, diverged: false, aborted: [] });
    expect([first.bytes[16], first.bytes.readInt32BE(8) + 12]).toEqual([2, first.bytes.length]);
    expect(first.bytes.includes("a".repeat(300_000))).toBe(true);
    expect((await fetchOnce(topic, 0, 400_000)).bytes).toHaveLength(400_000);
  });

  test("stops at an open transaction, and lists it once it is aborted", async () => {
    const topic = await scratchTopic();
    await topic.produce(["a"]);
    const transaction = await (await transactionalProducer(topic)).transaction();
    await transaction.send({ topic: topic.name, messages: [{ value: "undone" }] });
    const during = await fetchOnce(topic, 0, 10_000);
    expect([during.lastStable, during.highWatermark, during.bytes.includes("undone")]).toEqual([1, 2, false]);
    await transaction.abort();
    await untilLogEnds(topic, 3);
    const after = await fetchOnce(topic, 0, 10_000);
    expect(after.aborted).toEqual([{ producer: expect.any(BigInt), firstOffset: 1 }]);
    expect(after.bytes.includes("undone")).toBe(true);
  });
});
