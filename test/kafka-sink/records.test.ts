import { randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { COMPRESSIONS } from "../../src/clients/kafka/batch.ts";
import { Cluster, type TopicInfo } from "../../src/clients/kafka/cluster.ts";
import { fetchRaw } from "../../src/clients/kafka/fetch.ts";
import type { Address } from "../../src/clients/kafka/options.ts";
import { allOptional, CHANGE, DELETE, TRUNCATE, UPSERT } from "../../src/data/change.ts";
import { json, type Schema, t } from "../../src/index.ts";
import { kafkaSink, type TopicOptions } from "../../src/sinks/kafka/kafka.ts";
import { checkSink } from "../../src/testing/index.ts";
import { kafkaTool } from "../../src/testing/services/kafka.ts";
import { brokers, lacksKafka, scratchTopic, type Topic, withAdmin } from "../support/kafka.ts";
import { lacks } from "../support/programs.ts";
import { releaseAfterTest, uniqueName } from "../support/scratch.ts";
import { connected, kcat, opened, valuesIn } from "./writing.ts";

const schemaOf = (shape: Parameters<typeof t.record>[0]): Schema => json(t.record(shape)).schema;
const open = (topic: Topic, schema: Schema, options?: TopicOptions) =>
  opened(kafkaSink({ brokers }).topic(topic.name, options), schema, topic.name);

const PAIR = schemaOf({ key: t.string().nullable(), value: t.bytes().nullable() });
const AS_IS = { key: "key", value: "value" };
const pair = (key: string | null, value: string | Buffer) => ({ key, value: Buffer.from(value) });

async function firstCodec(topic: Topic) {
  const cluster = new Cluster(topic);
  releaseAfterTest(() => cluster.close());
  const { id, partitions } = (await cluster.topic(topic.name)) as TopicInfo;
  const wanted = [{ index: 0, leaderEpoch: -1, offset: 0, lastEpoch: -1, maxBytes: 1 }];
  let codec = -1;
  const request = { topicId: id, partitions: wanted, maxBytes: 1, waitMs: 0 };
  await fetchRaw(cluster.link(partitions[0].leader as Address), request, ({ partitions: [{ batches }] }) => {
    codec = batches[22] & 7;
  });
  return COMPRESSIONS[codec];
}

describe.skipIf(lacksKafka() || lacks("kcat"))("the Kafka sink", () => {
  test("passes the sink suite", async () => {
    const { passed } = await checkSink({
      changes: true,
      async create({ key }) {
        const topic = await scratchTopic({ partitions: 3 });
        return {
          target: () => kafkaSink({ brokers, name: topic.name }).topic(topic.name, { key }),
          async read() {
            const records = await kcat(topic);
            const last = key ? [...new Map(records.map((record) => [record.key, record])).values()] : records;
            return last.flatMap(({ value }) => value ?? []);
          },
        };
      },
    });
    expect(passed).toEqual(expect.arrayContaining(["zombie", "changes"]));
  });

  test.skipIf(lacks("java", "mvn"))("gives each key the partition that the Java producer gives it", async () => {
    const keys = Array.from({ length: 600 }, (_, i) => `${"é😀ÿk".repeat(i % 7)}${i}`).concat("");
    const [ours, theirs] = await Promise.all([1, 2].map(() => scratchTopic({ partitions: 7 })));
    const properties = ["--reader-property", "parse.key=true"];
    const lines = keys.map((key) => `${key}\tv\n`).join("");
    await kafkaTool(
      "ConsoleProducer",
      ["--bootstrap-server", brokers[0], "--topic", theirs.name, ...properties],
      lines,
    );
    await (await open(ours, PAIR, AS_IS)).write(
      1,
      keys.map((key) => pair(key, "v")),
    );
    const places = async (topic: Topic) => (await kcat(topic)).map(({ partition, key }) => [partition, key]);
    const expected = await places(theirs);
    expect(expected).toHaveLength(keys.length);
    expect(await places(ours)).toEqual(expected);
  });

  test.each(COMPRESSIONS)("compresses with %s, in batches that keep their order", async (compression) => {
    const topic = await scratchTopic();
    const values = Array.from({ length: 9000 }, (_, i) => `${i} ${"päd ".repeat(i % 90)}`);
    const rows = values.map((value) => pair(null, value));
    await (await open(topic, PAIR, { ...AS_IS, compression })).write(1, rows.slice(0, 8000), rows.slice(8000));
    expect((await valuesIn(topic)).join()).toBe(values.join());
    expect(await firstCodec(topic)).toBe(compression);
  });

  test("writes keys, headers, times and partitions from fields", async () => {
    const topic = await scratchTopic({ partitions: 3, config: { "retention.ms": "-1" } });
    const schema = schemaOf({
      id: t.int64().nullable(),
      day: t.date().nullable().optional(),
      at: t.timestamp(),
      part: t.int32(),
    });
    const options = { key: "id", headers: { "a day": "day", n: "id" }, timestamp: "at", partition: "part" };
    const { write } = await open(topic, schema, { ...options, omit: ["part", "at"] });
    const refused = await write(1, [
      { id: 2n ** 63n - 1n, day: "2024-02-29", at: 1_700_000_000_123_999n, part: 2 },
      { id: 1n, at: -1n, part: 0 },
      { id: 2n, at: 0n, part: 3 },
      { id: null, day: null, at: 999n, part: 2 },
      { id: 3n, at: 253_402_300_799_999_999n, part: 0 },
      { id: -4n, at: 1_000_000n, part: 1 },
    ]);
    const most = "9223372036854775807";
    expect(await kcat(topic)).toEqual([
      { partition: 1, key: "-4", value: '{"id":-4}', headers: "n=-4", timestamp: 1000 },
      {
        partition: 2,
        key: most,
        value: `{"id":${most},"day":"2024-02-29"}`,
        headers: `a day=2024-02-29,n=${most}`,
        timestamp: 1_700_000_000_123,
      },
      { partition: 2, key: null, value: '{"id":null,"day":null}', headers: "a day=NULL,n=NULL", timestamp: 0 },
    ]);
    expect(refused).toEqual([
      { row: 1, reason: expect.stringContaining("before 1970") },
      { write: 0, row: 1, reason: "The topic has no partition 3: its last is 2." },
      { write: 0, row: 3, reason: expect.stringContaining("further from now") },
    ]);
  });

  test("takes headers in the form that the source gives them", async () => {
    const topic = await scratchTopic();
    const { write } = await open(topic, schemaOf({ v: t.string(), h: t.json() }), { value: "v", headers: "h" });
    const good = '[{"key":"a","value":"\\"é"},{"key":"a","valueBase64":"/w=="},{"key":"b","value":null}]';
    const bad = ["{}", "[1]", '[{"key":"a"}]', '[{"key":"a","value":1}]', '[{"key":"a","valueBase64":"?"}]'];
    const refused = await write(
      1,
      [...bad, good, "[]", "null"].map((h) => ({ v: "", h })),
    );
    expect(refused.map(({ row }) => row)).toEqual([...bad.keys()]);
    const stored = await kcat(topic, undefined, "latin1");
    expect(stored.map(({ headers }) => headers)).toEqual(['a="Ã©,a=ÿ,b=NULL', "", ""]);
  });

  test("turns a delete into a tombstone of the same key, and refuses what has no record", async () => {
    const topic = await scratchTopic({ config: { "cleanup.policy": "compact" } });
    const schema = [...allOptional(schemaOf({ shop: t.string(), id: t.int32(), n: t.int32() })), CHANGE];
    const refused = await (await open(topic, schema, { key: ["shop", "id"] })).write(1, [
      { shop: "a", id: 1, n: 5, $change: UPSERT },
      { $change: TRUNCATE },
      { shop: "a", $change: DELETE },
      { shop: "a", id: 1, $change: DELETE },
    ]);
    expect(refused.map(({ row }) => row)).toEqual([1, 2]);
    expect((await kcat(topic)).map(({ key, value }) => [key, value])).toEqual([
      ['{"shop":"a","id":1}', '{"shop":"a","id":1,"n":5}'],
      ['{"shop":"a","id":1}', null],
    ]);
  });

  test.each([
    [{}, "none", [2, 3]],
    [{}, "lz4", [3]],
    [{ "compression.type": "uncompressed" }, "zstd", [2, 3]],
    [{ "compression.type": "gzip" }, "none", [1, 3]],
  ] as const)("with %o and %s, refuses just the records that do not fit", async (config, compression, unfit) => {
    const topic = await scratchTopic({ config: { ...config, "max.message.bytes": "2000" } });
    // With its batch's header and its own, the second takes exactly the limit.
    const large = [randomBytes(10), randomBytes(1930), Buffer.alloc(1931), randomBytes(1931)];
    const values = [...large, ...Array.from({ length: 200 }, () => randomBytes(100))];
    const { write, session } = await open(topic, PAIR, { ...AS_IS, compression });
    const refused = await write(
      1,
      values.map((value) => pair(null, value)),
    );
    expect(refused.map(({ row }) => row)).toEqual(unfit);
    expect(refused[0].reason).toMatch(/takes 20\d\d bytes, and the topic's max.message.bytes is 2000/);
    const kept = values.filter((_, row) => !refused.some((refusal) => refusal.row === row));
    const stored = await kcat(topic, undefined, "latin1");
    expect(stored.map(({ value }) => value)).toEqual(kept.map((value) => value.toString("latin1")));
    expect(await session.holds()).toEqual({ id: "c1", refused });
  });

  test("a compacted topic needs a key, and refuses a row whose key is null", async () => {
    const topic = await scratchTopic({ config: { "cleanup.policy": "compact" } });
    await expect(open(topic, PAIR)).rejects.toMatchObject({
      kind: "usage",
      message: expect.stringContaining("compacted"),
    });
    const refused = await (await open(topic, PAIR, AS_IS)).write(1, [pair(null, "a"), { key: "k", value: null }]);
    expect(refused).toEqual([{ write: 0, row: 0, reason: expect.stringContaining("compacted") }]);
    expect(await kcat(topic)).toMatchObject([{ key: "k", value: null }]);
  });

  test("a missing topic is an error that names a like one, or is created on request and only by a run", async () => {
    const like = await scratchTopic();
    const name = `${like.name}s`;
    releaseAfterTest(() => withAdmin((admin) => admin.deleteTopics({ topics: [name] })));
    const sink = kafkaSink({ brokers });
    const missing = (await connected(sink.topic(name), PAIR, name)).inspect();
    await expect(missing).rejects.toThrow(`Kafka has no topic "${name}". Did you mean "${like.name}"?`);
    await expect(opened(sink.topic(name, { create: { replicas: 9 } }), PAIR, name)).rejects.toThrow(/will not create/);

    const target = sink.topic(name, { ...AS_IS, create: { partitions: 5, config: { "max.message.bytes": 500 } } });
    const cluster = new Cluster({ brokers });
    releaseAfterTest(() => cluster.close());
    expect(await (await connected(target, PAIR, name)).inspect()).toEqual([]);
    expect(await cluster.topic(name)).toBeUndefined();
    const { write } = await opened(target, PAIR, name);
    expect(await write(1, [pair("a", "b"), pair("c", "d".repeat(500))])).toHaveLength(1);
    expect((await cluster.topic(name))?.partitions).toHaveLength(5);
    expect(await valuesIn({ name, brokers })).toEqual(["b"]);
  });
});

test.each([
  [{ keys: "a" }, "there is no option keys"],
  [{ key: [] }, "key must name a field"],
  [{ compression: "brotli" }, "compression must be one of none, gzip"],
  [{ headers: ["a"] }, "headers must give the field for each header"],
  [{ value: "value", omit: ["key"] }, "cannot go with value"],
  [{ create: { partitions: 0 } }, "whole numbers"],
  [{ key: "id" }, 'key names the field "id", and the stream has only key, value'],
  [{ timestamp: "key" }, "which is string and must be timestamp"],
  [{ partition: "key" }, "must be int32 or int64"],
])("the options %j are a usage error", async (options, words) => {
  const attempt = async () => connected(kafkaSink({ brokers: [] }).topic("t", options as never), PAIR, uniqueName());
  await expect(attempt()).rejects.toMatchObject({ kind: "usage", message: expect.stringContaining(words) });
});
