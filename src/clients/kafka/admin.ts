import { OnceflowError } from "../../data/errors.ts";
import type { Cluster, TopicInfo } from "./cluster.ts";
import { errorName, refusal } from "./faults.ts";
import { configsApi, createTopicsApi, deleteRecordsApi, deleteTopicsApi } from "./library.ts";
import { askLeaders, listOffsets } from "./offsets.ts";
import type { NewTopic } from "./options.ts";
import { knownTopic } from "./topic.ts";

/** How long a broker may take over a request. A link gives up soon after. */
export const REQUEST_MS = 8000;
/** How long leaders and coordinators may take to settle before the run starts over. */
export const SETTLE_MS = 10_000;

const TOPIC = 2;
const BROKERS_DEFAULT = -1;

/** A topic's settings of these names, as far as the broker knows them. */
export async function topicConfig(
  cluster: Cluster,
  topic: string,
  names: readonly string[],
): Promise<Readonly<Record<string, string>>> {
  const wanted = { resourceType: TOPIC, resourceName: topic } as const;
  const { results } = await cluster.ask((link) =>
    link.send(configsApi, [{ ...wanted, configurationKeys: [...names] }], false, false),
  );
  const [{ errorCode, configs }] = results;
  if (errorCode !== 0) throw refusal(errorCode, `topic "${topic}"`, "DescribeConfigs");
  return Object.fromEntries(configs.flatMap(({ name, value }) => (typeof value === "string" ? [[name, value]] : [])));
}

/** Creates a topic unless another client just has, and waits for its leaders. */
export async function createTopic(cluster: Cluster, name: string, wish: NewTopic): Promise<TopicInfo> {
  const topic = {
    name,
    numPartitions: wish.partitions ?? BROKERS_DEFAULT,
    replicationFactor: wish.replicas ?? BROKERS_DEFAULT,
    assignments: [],
    configs: Object.entries(wish.config ?? {}).map(([name, value]) => ({ name, value: String(value) })),
  };
  const { topics } = await cluster.ask((link) => link.send(createTopicsApi, [topic], REQUEST_MS, false));
  const [{ errorCode, errorMessage }] = topics;
  if (errorCode !== 0 && errorName(errorCode) !== "TOPIC_ALREADY_EXISTS") {
    const error = refusal(errorCode, `the new topic "${name}"`, "Create");
    if (error.code !== "KAFKA_REFUSED") throw error;
    const why = errorMessage ?? errorName(errorCode);
    throw new OnceflowError("usage", "KAFKA_CANNOT_CREATE", `Kafka will not create the topic "${name}": ${why}`);
  }
  return cluster.settled(SETTLE_MS, async () => {
    const created = await knownTopic(cluster, name, "Write");
    await listOffsets(cluster, created, "highWatermark");
    return created;
  });
}

/** Deletes what lies before an offset in each of some partitions, by index. */
export async function deleteRecords(
  cluster: Cluster,
  name: string,
  before: ReadonlyMap<number, number>,
): Promise<void> {
  const topic = await knownTopic(cluster, name);
  const trimmed = topic.partitions.filter(({ index }) => before.has(index));
  await askLeaders(cluster, topic, trimmed, async (link, led) => {
    const partitions = led.map(({ index }) => ({ partitionIndex: index, offset: BigInt(before.get(index) as number) }));
    const { topics } = await link.send(deleteRecordsApi, [{ name, partitions }], REQUEST_MS);
    for (const { errorCode } of topics[0].partitions)
      if (errorCode !== 0) throw refusal(errorCode, `topic "${name}"`, "Delete");
    return [];
  });
}

/** One that is not there counts as deleted. */
export async function deleteTopic(cluster: Cluster, name: string): Promise<void> {
  const [{ errorCode }] = (await cluster.ask((link) => link.send(deleteTopicsApi, [{ name }], REQUEST_MS))).responses;
  if (errorCode !== 0 && errorName(errorCode) !== "UNKNOWN_TOPIC_OR_PARTITION")
    throw refusal(errorCode, `topic "${name}"`, "Delete");
}
