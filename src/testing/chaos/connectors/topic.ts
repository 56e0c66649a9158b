import { randomBytes } from "node:crypto";
import kafkajs from "kafkajs";
import { invariant } from "../../../data/errors.ts";
import type { KafkaPosition } from "../../../sources/kafka/position.ts";
import { eventually } from "../wait.ts";
import type { Ground, Inlet, ScratchTopic } from "./kinds.ts";

/** A new topic and group. They are written and watched with kafkajs, which shares no code with the loader's reader. */
export async function openTopic(
  { servers, partitions }: Ground,
  origin: (partition: string, offset: number) => string,
): Promise<Inlet<ScratchTopic>> {
  const kafka = await servers.kafka();
  const topic = `onceflow-chaos-${randomBytes(6).toString("hex")}`;
  const groupOf = (disturbed: boolean) => (disturbed ? topic : `${topic}-undisturbed`);
  const admin = kafka.client({ retries: 1 }).admin();
  const producer = kafka
    .client({ retries: 30 })
    .producer({ allowAutoTopicCreation: false, createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  const indexes = Array.from({ length: partitions }, (_, index) => index);

  async function committed(): Promise<number[]> {
    const [found] = await admin.fetchOffsets({ groupId: groupOf(true), topics: [topic] });
    return indexes.map((index) =>
      Math.max(0, Number(found.partitions.find((p) => p.partition === index)?.offset ?? 0)),
    );
  }

  async function close(): Promise<void> {
    // Brokers of our own are thrown away, so one that is down now leaves nothing behind.
    await Promise.allSettled([admin.deleteGroups([groupOf(true)]), admin.deleteGroups([groupOf(false)])]);
    await Promise.allSettled([admin.deleteTopics({ topics: [topic] })]);
    await Promise.allSettled([admin.disconnect(), producer.disconnect()]);
    kafka.topics.delete(topic);
  }

  await admin.connect();
  try {
    await admin.createTopics({ topics: [{ topic, numPartitions: partitions }], waitForLeaders: false });
    await eventually(() => admin.fetchTopicOffsets(topic));
    // The first question about a group makes a new cluster create its offsets topic.
    await Promise.all([eventually(committed), producer.connect()]);
  } catch (error) {
    await close();
    throw error;
  }
  kafka.topics.add(topic);

  return {
    partitions,
    place: (disturbed) => ({ brokers: disturbed ? kafka.proxied : kafka.direct, topic, group: groupOf(disturbed) }),
    async append(partition, at, payloads) {
      const messages = payloads.map((payload, i) => ({
        partition,
        key: `${partition}-${at + i}`,
        value: typeof payload === "string" ? payload : Buffer.from(payload),
      }));
      const [{ baseOffset }] = await producer.send({ topic, messages });
      invariant(Number(baseOffset) === at, "the harness's own producer lost or repeated a batch");
    },
    origin: (partition, at) => origin(String(partition), at),
    offsets: { committed, of: (positions) => indexes.map((index) => (positions[index] as KafkaPosition)?.offset ?? 0) },
    close,
  };
}
