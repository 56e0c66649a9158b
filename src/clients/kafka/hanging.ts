import { OnceflowError } from "../../data/errors.ts";
import { SETTLE_MS } from "./admin.ts";
import type { Cluster, TopicInfo } from "./cluster.ts";
import { producersApi } from "./library.ts";
import { askLeaders, partitionText } from "./offsets.ts";
import { knownTopic } from "./topic.ts";

export interface Identity {
  readonly producerId: bigint;
  readonly producerEpoch: number;
}

/** What the coordinator knows of a transactional id. */
export interface Standing extends Identity {
  readonly transactionState: string;
}

/** A transaction that a partition has seen no end of. */
export interface Open {
  readonly topic: TopicInfo;
  readonly partition: number;
  readonly epoch: number;
  readonly offset: bigint;
}

/** Asks every partition of these topics for a transaction of this epoch or an earlier one. Each needs a leader. */
export async function openTransactions(cluster: Cluster, names: readonly string[], of: Identity): Promise<Open[]> {
  const openIn = async (name: string) => {
    const topic = await knownTopic(cluster, name);
    const answers = await askLeaders(cluster, topic, topic.partitions, async (link, led) => {
      const { topics } = await link.send(producersApi, [{ name, partitionIndexes: led.map(({ index }) => index) }]);
      return topics[0].partitions.map((answer) => [answer.partitionIndex, answer] as const);
    });
    return [...answers].flatMap(([partition, { activeProducers }]) =>
      activeProducers.flatMap(({ producerId, producerEpoch: epoch, currentTxnStartOffset: offset }) =>
        producerId === of.producerId && epoch <= of.producerEpoch && offset >= 0n
          ? { topic, partition, epoch, offset }
          : [],
      ),
    );
  };
  return (await Promise.all(names.map((name) => cluster.settled(SETTLE_MS, () => openIn(name))))).flat();
}

/**
 * Whether the coordinator had committed what is still open after a fence. `before` tells only if it is the very last
 * word before the epoch `now`, and about the same transaction. An abort by the coordinator takes an epoch of its own.
 */
export function wasCommitted(open: readonly Open[], before: Standing | undefined, now: Identity): boolean {
  if (before?.producerId === now.producerId && before.producerEpoch + 1 === now.producerEpoch) {
    const age = Math.max(...open.map(({ epoch }) => before.producerEpoch - epoch));
    if (before.transactionState.endsWith("Commit") && age === 0) return true;
    if (before.transactionState.endsWith("Abort") && age <= 1) return false;
  }
  const places = open.map(({ topic, partition, offset }) => `${partitionText(topic.name, partition)}@${offset}`);
  throw new OnceflowError(
    "fatal",
    "KAFKA_HANGING",
    `Kafka left a transaction of this pipeline open from ${places.join(", ")}, and no longer knows how it ended. ` +
      "Writing on could double or lose its rows. End it with kafka-transactions.sh abort, and check the topic: " +
      "if it was committed, its rows in those partitions are lost, and if that includes its marker, the others come twice.",
  );
}
