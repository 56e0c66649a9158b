import kafkajs, { type Admin, type Kafka, type Message, type Producer, type ProducerConfig } from "kafkajs";
import { until } from "./poll.ts";
import { lacks } from "./programs.ts";
import { releaseAfterTest, uniqueName } from "./scratch.ts";

/** The shared broker. */
export const brokers: string[] = process.env.KAFKA_BROKERS?.split(",") ?? [];

/** For `describe.skipIf(lacksKafka())`, on a suite that uses the shared broker. */
export function lacksKafka(): boolean {
  return !process.env.KAFKA_BROKERS && lacks("java", "mvn");
}

/** kafkajs shares no code with the product's read path, which makes it an independent witness. */
export function kafkaClient(on = brokers): Kafka {
  return new kafkajs.Kafka({ brokers: on, logLevel: kafkajs.logLevel.NOTHING, retry: { retries: 10 } });
}

export async function withAdmin<T>(use: (admin: Admin) => Promise<T>, on = brokers): Promise<T> {
  const admin = kafkaClient(on).admin();
  await admin.connect();
  try {
    return await use(admin);
  } finally {
    await admin.disconnect();
  }
}

/** Connected. Made inside a test, it is disconnected after it. */
export async function kafkaProducer(config: ProducerConfig = {}, on = brokers): Promise<Producer> {
  const producer = kafkaClient(on).producer({ allowAutoTopicCreation: false, ...config });
  await producer.connect();
  releaseAfterTest(() => producer.disconnect());
  return producer;
}

export interface TopicOptions {
  readonly partitions?: number;
  /** Such as `{ "cleanup.policy": "compact" }`. */
  readonly config?: Record<string, string>;
  readonly brokers?: string[];
}

export interface Topic {
  readonly name: string;
  readonly brokers: string[];
  /** As `onceflow load` takes it. */
  readonly url: string;
  /** A string is a value, and goes to partition `index % partitions`. */
  produce(messages: readonly (string | Message)[]): Promise<void>;
  /** The group's committed offset for each partition, or -1. */
  committed(group: string): Promise<number[]>;
  delete(): Promise<void>;
}

/** A new topic whose partitions all have a leader. Made inside a test on the shared broker, it is deleted after it. */
export async function scratchTopic({ partitions = 1, config = {}, brokers: on = brokers }: TopicOptions = {}) {
  const name = uniqueName();
  await withAdmin(async (admin) => {
    const configEntries = Object.entries(config).map(([name, value]) => ({ name, value }));
    // kafkajs's own wait gives up on the "unknown topic" that a KRaft broker answers at first.
    await admin.createTopics({
      topics: [{ topic: name, numPartitions: partitions, configEntries }],
      waitForLeaders: false,
    });
    await until(`the leaders of ${name}`, () => admin.fetchTopicOffsets(name).catch(() => undefined));
  }, on);

  const topic: Topic = {
    name,
    brokers: on,
    url: `kafka://${on[0]}/${name}`,
    async produce(messages) {
      const all = messages.map((value, i) =>
        typeof value === "string" ? { value, partition: i % partitions } : value,
      );
      const producer = await kafkaProducer({}, on);
      for (let from = 0; from < all.length; from += 2000) {
        await producer.send({ topic: name, messages: all.slice(from, from + 2000) });
      }
      await producer.disconnect();
    },
    async committed(groupId) {
      const ask = (admin: Admin) =>
        admin.fetchOffsets({ groupId, topics: [name] }).catch((error) => {
          if (!error.retriable) throw error;
        });
      const [found] = await withAdmin((admin) => until("the group's coordinator", () => ask(admin)), on);
      return found.partitions.sort((a, b) => a.partition - b.partition).map(({ offset }) => Number(offset));
    },
    delete: () =>
      withAdmin(async (admin) => {
        if ((await admin.listTopics()).includes(name)) await admin.deleteTopics({ topics: [name] });
      }, on),
  };
  if (on === brokers) releaseAfterTest(topic.delete);
  return topic;
}
