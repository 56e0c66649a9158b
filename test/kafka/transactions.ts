import type { Transaction } from "kafkajs";
import { Cluster, type TopicInfo } from "../../src/clients/kafka/cluster.ts";
import { listOffsets } from "../../src/clients/kafka/offsets.ts";
import { kafkaProducer, type Topic } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { releaseAfterTest, uniqueName } from "../support/scratch.ts";

export function transactionalProducer(topic: Topic) {
  const retry = { initialRetryTime: 20, maxRetryTime: 500, retries: 30 };
  return kafkaProducer(
    { transactionalId: uniqueName(), idempotent: true, maxInFlightRequests: 1, retry },
    topic.brokers,
  );
}

/** Markers are written after a transaction's end has been answered. */
export async function untilLogEnds(topic: Topic, offset: number): Promise<void> {
  // kafkajs can only ask for the last stable offset.
  const cluster = new Cluster(topic);
  releaseAfterTest(() => cluster.close());
  const info = (await cluster.topic(topic.name)) as TopicInfo;
  await until(`offset ${offset}`, async () => (await listOffsets(cluster, info, "highWatermark"))[0] >= offset);
  cluster.close();
}

/**
 * Each step is a producer and a number of records, or the end of its transaction. `p` has no transactions. They
 * overlap in every way: nested, crossed, an abort that ends before an earlier one, and a commit right after an abort.
 */
const SCRIPT =
  "a2 b2 a1 b! p1 b2 a. b1 b! a2 b1 b! a1 a! a2 b2 a. b. a1 a! a1 a! b2 p2 a2 b! b1 a. b. a3 b1 b. a! b2 b.".split(" ");

/** Writes the script into an empty partition, and gives the records that count. The last offset is a commit marker. */
export async function interleaveTransactions(topic: Topic) {
  const producers = {
    a: await transactionalProducer(topic),
    b: await transactionalProducer(topic),
    p: await kafkaProducer({}, topic.brokers),
  };
  const open: Record<string, { transaction: Transaction; offsets: number[] }> = {};
  const committed: number[] = [];
  let end = 0;
  for (const [who, what] of SCRIPT as unknown as [keyof typeof producers, string][]) {
    if (what === "." || what === "!") {
      await (what === "." ? open[who].transaction.commit() : open[who].transaction.abort());
      if (what === ".") committed.push(...open[who].offsets);
      delete open[who];
      await untilLogEnds(topic, ++end);
      continue;
    }
    const offsets = Array.from({ length: Number(what) }, () => end++);
    if (who !== "p") open[who] ??= { transaction: await producers[who].transaction(), offsets: [] };
    const messages = offsets.map((id) => ({ value: JSON.stringify({ id }) }));
    await (open[who]?.transaction ?? producers.p).send({ topic: topic.name, messages });
    (open[who]?.offsets ?? committed).push(...offsets);
  }
  return { committed: committed.sort((a, b) => a - b), end };
}
