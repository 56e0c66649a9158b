import { describe, expect, test } from "vitest";
import { json, kafkaSink, pipeline, reset, resolve, run, status, t } from "../../src/index.ts";
import { MemorySink, MemorySource } from "../../src/testing/index.ts";
import { follow, runToEnd } from "../dead-letters/running.ts";
import { growTo, recreate } from "../kafka/admin.ts";
import { brokers, kafkaProducer, lacksKafka, scratchTopic, type Topic, withAdmin } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { lacks } from "../support/programs.ts";
import { scratchFolder } from "../support/scratch.ts";
import { connected, ID, ids, kcat, opened, texts, valuesIn } from "./writing.ts";

const COMPACT = { "cleanup.policy": "compact" };

/** A topic, and a topic of markers that no other test writes to. */
async function scene(partitions = 1) {
  const [topic, markers] = await Promise.all([scratchTopic({ partitions }), scratchTopic({ config: COMPACT })]);
  const target = kafkaSink({ brokers, markers: markers.name }).topic(topic.name, { key: "id" });
  const open = (shard = 0) => opened(target, ID, topic.name, shard);
  const held = async (shard = 0) => (await (await connected(target, ID, topic.name, shard)).holds()).id;
  return { topic, markers, target, open, held };
}

/** What a run leaves behind when it dies within a transaction. */
async function leaveOpen(markers: Topic, transactionalId: string, id: string, topic?: Topic) {
  const transaction = await (await kafkaProducer({ transactionalId })).transaction();
  const marker = { key: transactionalId, value: JSON.stringify({ id, topics: {} }), partition: 0 };
  await transaction.send({ topic: markers.name, messages: [marker] });
  if (topic) await transaction.send({ topic: topic.name, messages: [{ value: "half" }] });
  return transaction;
}

function relay(topic: Topic, target: ReturnType<ReturnType<typeof kafkaSink>["topic"]>) {
  const source = new MemorySource({ format: json(t.record({ id: t.int32() })) });
  const lead = new MemorySink();
  const program = pipeline(topic.name, (p) => {
    const rows = p.from(source);
    rows.to(lead.table("rows"));
    rows.to(target);
  });
  return { source, program };
}

describe.skipIf(lacksKafka() || lacks("kcat"))("the Kafka sink", () => {
  test("aborts the transaction of a run that died, and looks past another pipeline's", async () => {
    const { topic, markers, open, held } = await scene();
    const others = await leaveOpen(markers, `${topic.name}-other`, "c7");
    await (await open()).write(1, ids(0, 2));
    await leaveOpen(markers, `onceflow-${topic.name}/0`, "c2", topic);
    expect(await held()).toBe("c1");
    const { session, write } = await open();
    expect(await session.holds()).toEqual({ id: "c1" });
    await write(2, ids(2, 4));
    expect(await held()).toBe("c2");
    expect(await valuesIn(topic)).toEqual(texts(0, 4));
    expect(await valuesIn(topic, "read_uncommitted")).toContain("half");
    await others.abort();
  });

  test("sends nothing before the decision", async () => {
    const { topic, open } = await scene();
    const { commit } = await (await open()).stage(1, ids(0, 3));
    expect(await valuesIn(topic, "read_uncommitted")).toEqual([]);
    await commit();
    expect(await valuesIn(topic)).toEqual(texts(0, 3));
  });

  test("a zombie that fences its successor neither doubles nor loses a row", async () => {
    const { topic, open } = await scene();
    const successor = await open();
    await successor.write(1, ids(0, 2));
    const staged = await successor.stage(2, ids(2, 4));
    const zombie = await open();
    await zombie.write(1, ids(0, 2));
    await expect(staged.commit()).rejects.toMatchObject({ kind: "passing", code: "KAFKA_FENCED" });
    await zombie.write(2, ids(2, 4));

    const recovered = await open();
    await recovered.write(2, ids(2, 4));
    await recovered.write(3, ids(4, 6));
    await expect(zombie.write(3, ids(4, 6))).rejects.toMatchObject({ kind: "passing" });
    await expect((await open()).write(2, ids(2, 4))).rejects.toMatchObject({ code: "FOLLOWER_MOVED" });
    expect(await valuesIn(topic)).toEqual(texts(0, 6));
  });

  test("shards have markers and producers of their own", async () => {
    const { open, held } = await scene();
    const shards = [await open(0), await open(1)];
    for (const { write } of shards) await write(1, ids(0, 1));
    await shards[1].write(2, ids(1, 2));
    expect([await held(0), await held(1), await held(2)]).toEqual(["c1", "c2", undefined]);
  });

  test("finds a marker far back in the log, and after compaction", async () => {
    const { markers, open, held } = await scene();
    const { write } = await open();
    for (const n of [1, 2, 3]) await write(n, ids(n, n + 1));
    await markers.produce(Array.from({ length: 30_000 }, (_, i) => ({ key: `other-${i % 10}`, value: "{}" })));
    expect(await held()).toBe("c3");

    const config = { ...COMPACT, "segment.ms": "1", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0" };
    const configEntries = Object.entries(config).map(([name, value]) => ({ name, value }));
    const resources = [{ type: 2, name: markers.name, configEntries }];
    await withAdmin((admin) => admin.alterConfigs({ validateOnly: false, resources }));
    await until("compaction", async () => {
      await markers.produce([{ key: "other-0", value: "{}" }]);
      return (await kcat(markers)).length < 100;
    });
    expect(await held()).toBe("c3");
  });

  test("will not keep markers where they expire", async () => {
    const [topic, markers] = await Promise.all([scratchTopic(), scratchTopic()]);
    const target = kafkaSink({ brokers, markers: markers.name }).topic(topic.name);
    await expect(opened(target, ID, topic.name)).rejects.toThrow("Set its cleanup.policy to compact");
  });

  test("status disturbs no run, and a run takes up partitions that are added", async () => {
    const { topic, target } = await scene();
    const { source, program } = relay(topic, target);
    const { events, stop } = await follow(program);
    for (let i = 0; i < 10; i++) {
      source.append(texts(i, i + 1));
      expect((await status(program)).conflicts).toEqual([]);
    }
    await until("the rows", async () => (await kcat(topic)).length === 10);
    expect(events).not.toContain("recovering");

    await growTo(topic, 3);
    source.append(texts(10, 60));
    await until("the rows", async () => (await kcat(topic)).length >= 60);
    await stop();
    const records = await kcat(topic);
    expect(records.map(({ value }) => value).sort()).toEqual(texts(0, 60).sort());
    expect(new Set(records.map(({ partition }) => partition)).size).toBe(3);
  });

  test("a topic that was created again stops the run until that is accepted, and a reset asks first", async () => {
    const { topic, target } = await scene();
    const { source, program } = relay(topic, target);
    source.append(texts(0, 2));
    await runToEnd(program);
    await recreate(topic);
    source.append(texts(2, 4));
    const outcome = await run(program, { state: scratchFolder() });
    expect(outcome).toMatchObject({ kind: "conflict", conflicts: [{ code: "TARGET_REPLACED" }] });
    await resolve(program, { confirm: true });
    await runToEnd(program);
    expect(await valuesIn(topic)).toEqual(texts(2, 4));

    expect(await reset(program)).toMatchObject({ applied: false, occupied: expect.arrayContaining([topic.name]) });
    await reset(program, { confirm: true });
    await runToEnd(program);
    expect(await valuesIn(topic)).toEqual([...texts(2, 4), ...texts(0, 4)]);
  });

  test("two sinks of one pipeline on one cluster need names", async () => {
    const { topic, markers, target } = await scene();
    const twice = (name?: string) =>
      pipeline(topic.name, (p) => {
        const rows = p.from(new MemorySource({ format: json(t.record({ id: t.int32() })), records: texts(0, 1) }));
        rows.to(target);
        rows.to(kafkaSink({ brokers: [...brokers, ...brokers], markers: markers.name, name }).topic(topic.name));
      });
    const outcome = await run(twice(), { state: scratchFolder() });
    expect(outcome).toMatchObject({ error: { kind: "usage", message: expect.stringContaining("give one a `name`") } });
    await runToEnd(twice("second"));
    expect(await valuesIn(topic)).toEqual([...texts(0, 1), ...texts(0, 1)]);
  });
});
