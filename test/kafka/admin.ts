import type { Admin } from "kafkajs";
import { kafkaProducer, type Topic, withAdmin } from "../support/kafka.ts";
import { until } from "../support/poll.ts";

function untilLed(admin: Admin, topic: Topic, partitions: number) {
  return until(
    "leaders",
    async () => (await admin.fetchTopicOffsets(topic.name).catch(() => [])).length === partitions,
  );
}

/** Deletes the records of partition 0 below an offset, as retention would. */
export function expire(topic: Topic, offset: number): Promise<void> {
  return withAdmin(async (admin) => {
    // kafkajs deletes records only of a topic whose metadata it has loaded.
    await admin.fetchTopicOffsets(topic.name);
    await admin.deleteTopicRecords({ topic: topic.name, partitions: [{ partition: 0, offset: String(offset) }] });
  }, topic.brokers);
}

/** Deletes the topic and creates it again, with one partition. */
export async function recreate(topic: Topic): Promise<void> {
  await topic.delete();
  await withAdmin(async (admin) => {
    await until("the topic", () => admin.createTopics({ topics: [{ topic: topic.name }], waitForLeaders: false }));
    await untilLed(admin, topic, 1);
  }, topic.brokers);
}

export function growTo(topic: Topic, count: number): Promise<void> {
  return withAdmin(async (admin) => {
    await admin.createPartitions({ topicPartitions: [{ topic: topic.name, count }] });
    await untilLed(admin, topic, count);
  }, topic.brokers);
}

/** Leaves a group as a consumer that has stopped does. `offsets` goes by partition, and may have holes. */
export async function commitAs(groupId: string, topic: Topic, offsets: readonly (number | undefined)[]): Promise<void> {
  const partitions = offsets.flatMap((offset, partition) =>
    offset === undefined ? [] : { partition, offset: String(offset) },
  );
  // A new broker makes its offsets topic first, and kafkajs does not wait for that in a transaction.
  await topic.committed(groupId);
  const producer = await kafkaProducer({ transactionalId: groupId }, topic.brokers);
  const transaction = await producer.transaction();
  await transaction.sendOffsets({ consumerGroupId: groupId, topics: [{ topic: topic.name, partitions }] });
  await transaction.commit();
}
