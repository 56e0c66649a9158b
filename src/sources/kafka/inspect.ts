import type { Cluster, TopicInfo } from "../../clients/kafka/cluster.ts";
import { Unsettled } from "../../clients/kafka/faults.ts";
import { type EpochEnd, epochEnds, listOffsets, partitionText } from "../../clients/kafka/offsets.ts";
import type { Conflict } from "../../data/errors.ts";
import type { Inspection, Positions, Share } from "../source.ts";
import { isInShare, type KafkaPosition, NO_EPOCH } from "./position.ts";

/** The bounds of a topic's logs, by partition index. */
export interface Survey {
  readonly topic: TopicInfo;
  readonly starts: readonly number[];
  readonly lastStable: readonly number[];
  readonly highWatermarks: readonly number[];
}

export async function survey(cluster: Cluster, topic: TopicInfo): Promise<Survey> {
  // Each link answers in order and all three only rise, so they cannot appear to cross.
  const [starts, lastStable, highWatermarks] = await Promise.all([
    listOffsets(cluster, topic, "start"),
    listOffsets(cluster, topic, "lastStable"),
    listOffsets(cluster, topic, "highWatermark"),
  ]);
  return { topic, starts, lastStable, highWatermarks };
}

function range(first: number, end: number): string {
  return end - first === 1 ? `offset ${first}` : `offsets ${first}-${end - 1}`;
}

/** The offset at which a partition can go on, and what is in the way if that is not the stored one. */
export function judge(
  name: string,
  { offset, epoch }: Pick<KafkaPosition, "offset" | "epoch">,
  log: { readonly start: number; readonly end: number; readonly epochEnd: EpochEnd | undefined },
): { readonly offset: number; readonly conflict?: Conflict } {
  const { start, end, epochEnd } = log;
  if (offset < start) {
    const what = `Kafka deleted ${range(offset, start)} of ${name} before the pipeline got there.`;
    const consequence = `Reading goes on at offset ${start}, and the records at ${range(offset, start)} are never loaded.`;
    return { offset: start, conflict: { code: "OFFSETS_EXPIRED", what, consequence } };
  }
  const shared = Math.max(start, Math.min(offset, end, epochEnd?.offset ?? offset));
  const forked = epochEnd !== undefined && epochEnd.epoch !== epoch;
  if (shared === offset && !forked) return { offset };
  const truncated = shared === end && shared < offset;
  const what = truncated
    ? `The log of ${name} was cut back to offset ${end}, after the pipeline had read up to ${offset - 1}.`
    : `The log of ${name} no longer holds what the pipeline read before offset ${offset}: its leader lost records.`;
  const consequence =
    `Reading goes on at offset ${shared}. Rows loaded from the lost records stay, and double if those are sent again.` +
    (forked ? " The logs may have parted earlier, and other records before that offset are never loaded." : "");
  return { offset: shared, conflict: { code: truncated ? "LOG_TRUNCATED" : "LOG_DIVERGED", what, consequence } };
}

/** The leader epoch of the record before each offset, found by stepping back from the current epoch. */
async function epochsBefore(cluster: Cluster, { topic, starts }: Survey, offsets: ReadonlyMap<number, number>) {
  const found = new Map<number, number>();
  const asked = new Map<number, number>();
  for (const [index, offset] of offsets) {
    if (offset > starts[index]) asked.set(index, topic.partitions[index].leaderEpoch);
  }
  while (asked.size > 0) {
    const ends = await epochEnds(cluster, topic, asked);
    asked.clear();
    for (const [index, end] of ends) {
      if (end.offset < (offsets.get(index) as number)) continue;
      found.set(index, end.epoch);
      if (end.epoch > 0) asked.set(index, end.epoch - 1);
    }
  }
  return found;
}

function recreated(topic: string): Conflict {
  return {
    code: "TOPIC_RECREATED",
    what: `The topic "${topic}" is not the one that the pipeline read: it was deleted and created again, or this is another cluster.`,
    consequence:
      "The topic is read from its beginning. Records that were in the old one too load twice, and its unread records never load.",
  };
}

export async function inspect(
  cluster: Cluster,
  logs: Survey,
  stored: Positions<KafkaPosition> | undefined,
  startPoint: () => Promise<readonly number[]>,
  share?: Share,
): Promise<Inspection<KafkaPosition>> {
  const { topic, starts, lastStable, highWatermarks } = logs;
  const conflicts: Conflict[] = [];
  const entries = Object.entries(stored ?? {});
  const partitions = topic.partitions.filter(({ index }) => isInShare(index, share));
  /** The partitions that go on from somewhere other than a stored position. */
  let moved = new Map<number, number>();

  if (!stored) moved = new Map((await startPoint()).entries());
  else if (entries.some(([, { topicId }]) => topicId !== topic.id)) {
    conflicts.push(recreated(topic.name));
    moved = new Map(starts.entries());
  } else {
    if (entries.length > partitions.length) {
      throw new Unsettled(`A broker lists too few partitions of the topic "${topic.name}".`);
    }
    const epochs = entries.flatMap(([name, { epoch }]) => (epoch === NO_EPOCH ? [] : [[Number(name), epoch] as const]));
    const ends = await epochEnds(cluster, topic, new Map(epochs));
    for (const { index } of partitions) {
      // A partition that was added later is owed from offset 0, wherever the pipeline started.
      const position = stored?.[index] ?? { offset: 0, epoch: NO_EPOCH };
      const log = { start: starts[index], end: highWatermarks[index], epochEnd: ends.get(index) };
      const { offset, conflict } = judge(partitionText(topic.name, index), position, log);
      if (conflict) conflicts.push(conflict);
      if (conflict || !stored?.[index]) moved.set(index, offset);
    }
  }

  const epochs = await epochsBefore(cluster, logs, moved);
  const positions: Record<string, KafkaPosition> = {};
  const lag: Record<string, number> = {};
  for (const { index } of partitions) {
    const offset = moved.get(index);
    positions[index] =
      offset === undefined
        ? (stored as Positions<KafkaPosition>)[index]
        : { topicId: topic.id, offset, epoch: epochs.get(index) ?? NO_EPOCH };
    lag[index] = Math.max(0, lastStable[index] - positions[index].offset);
  }
  return { conflicts, positions, lag: { unit: "records", partitions: lag } };
}
