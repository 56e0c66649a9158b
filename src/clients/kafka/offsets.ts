import { groupBy } from "../../data/tally.ts";
import type { Cluster, PartitionInfo, TopicInfo } from "./cluster.ts";
import { refusal, Unsettled } from "./faults.ts";
import { READ_COMMITTED, READ_UNCOMMITTED } from "./fetch.ts";
import { epochEndApi, listOffsetsApi } from "./library.ts";
import type { Link } from "./link.ts";
import type { Address } from "./options.ts";

const CONSUMER = -1;
const EARLIEST = -2n;
const LATEST = -1n;

/** The timestamp and isolation level that ask for each bound of a log. */
const BOUNDS = {
  start: [EARLIEST, READ_UNCOMMITTED],
  lastStable: [LATEST, READ_COMMITTED],
  highWatermark: [LATEST, READ_UNCOMMITTED],
} as const;

export function partitionText(topic: string, index: number | string): string {
  return `${topic}[${index}]`;
}

export function leaderless(topic: string, index: number): Unsettled {
  return new Unsettled(`${partitionText(topic, index)} has no leader just now.`);
}

/** Sends one request to each leader of these partitions, and gives the answers by partition index. */
export async function askLeaders<Answer extends { readonly errorCode: number }>(
  cluster: Cluster,
  topic: TopicInfo,
  partitions: readonly PartitionInfo[],
  request: (link: Link, partitions: PartitionInfo[]) => Promise<(readonly [number, Answer])[]>,
): Promise<Map<number, Answer>> {
  for (const { leader, index } of partitions) if (!leader) throw leaderless(topic.name, index);
  const groups = groupBy(partitions, ({ leader }) => leader);
  const replies = await Promise.all(groups.map((led) => request(cluster.link(led[0].leader as Address), led)));
  const answers = new Map(replies.flat());
  for (const [index, { errorCode }] of answers) {
    if (errorCode !== 0) throw refusal(errorCode, partitionText(topic.name, index));
  }
  return answers;
}

function askOffsets(cluster: Cluster, topic: TopicInfo, timestamp: bigint, isolation: number) {
  return askLeaders(cluster, topic, topic.partitions, async (link, led) => {
    const partitions = led.map((p) => ({ partitionIndex: p.index, currentLeaderEpoch: p.leaderEpoch, timestamp }));
    const { topics } = await link.send(listOffsetsApi, CONSUMER, isolation, [{ name: topic.name, partitions }]);
    return topics[0].partitions.map((answer) => [answer.partitionIndex, answer] as const);
  });
}

/** Each partition's first stable offset whose timestamp is this or later, by index, if it has one. */
export async function offsetsAt(cluster: Cluster, topic: TopicInfo, time: number): Promise<(number | undefined)[]> {
  const answers = await askOffsets(cluster, topic, BigInt(time), READ_COMMITTED);
  return topic.partitions
    .map(({ index }) => Number(answers.get(index)?.offset))
    .map((at) => (at >= 0 ? at : undefined));
}

/** One bound of each partition's log, by index. */
export async function listOffsets(cluster: Cluster, topic: TopicInfo, bound: keyof typeof BOUNDS): Promise<number[]> {
  const [timestamp, isolation] = BOUNDS[bound];
  const answers = await askOffsets(cluster, topic, timestamp, isolation);
  return topic.partitions.map(({ index }) => {
    const offset = Number(answers.get(index)?.offset ?? -1);
    if (offset < 0) throw new Unsettled(`The leader of ${partitionText(topic.name, index)} knows no offsets yet.`);
    return offset;
  });
}

/** The newest leader epoch in a log that is not past the one asked for, and the offset after it. Both -1 if unknown. */
export interface EpochEnd {
  readonly epoch: number;
  readonly offset: number;
}

/** Asks where a leader epoch ends, for each partition index in `epochs`. */
export async function epochEnds(
  cluster: Cluster,
  topic: TopicInfo,
  epochs: ReadonlyMap<number, number>,
): Promise<Map<number, EpochEnd>> {
  const asked = topic.partitions.filter(({ index }) => epochs.has(index));
  const answers = await askLeaders(cluster, topic, asked, async (link, led) => {
    const partitions = led.map(({ index, leaderEpoch }) => ({
      partitionIndex: index,
      currentLeaderEpoch: leaderEpoch,
      leaderEpoch: epochs.get(index) as number,
    }));
    const { topics } = await link.send(epochEndApi, CONSUMER, [{ name: topic.name, partitions }]);
    return topics[0].partitions.map((answer) => [answer.partition, answer] as const);
  });
  return new Map(
    [...answers].map(([index, end]) => [index, { epoch: end.leaderEpoch, offset: Number(end.endOffset) }]),
  );
}
