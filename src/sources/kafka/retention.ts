import { topicConfig } from "../../clients/kafka/admin.ts";
import { batchSize, HEADER, readInt64 } from "../../clients/kafka/batch.ts";
import type { Cluster, TopicInfo } from "../../clients/kafka/cluster.ts";
import { errorName, refusal } from "../../clients/kafka/faults.ts";
import { fetchRaw } from "../../clients/kafka/fetch.ts";
import { listOffsets, partitionText } from "../../clients/kafka/offsets.ts";
import { viewOf } from "../../data/buffers.ts";
import type { OnceflowError } from "../../data/errors.ts";
import type { Positions } from "../source.ts";
import { type KafkaPosition, NO_EPOCH } from "./position.ts";

const SETTINGS = ["cleanup.policy", "retention.ms", "retention.bytes"];

/** A topic's limits, in milliseconds and in bytes a partition. `Infinity` for none. */
export interface Retention {
  readonly time: number;
  readonly bytes: number;
}

/** What a partition holds beyond a position: the time of the first batch, and about how many bytes in all. */
export interface Unread {
  readonly oldest: number;
  readonly bytes: number;
}

/**
 * The earliest that Kafka may delete an unread record. It deletes whole segments, so the loss usually comes later.
 * The limit in bytes is taken to be approached at the rate at which the unread records came.
 */
export function deadlineOf({ time, bytes }: Retention, unread: Unread | undefined, now: number): number {
  if (!unread) return now + time;
  const bySize = now + (Math.max(1, now - unread.oldest) * (bytes - unread.bytes)) / unread.bytes;
  return Math.min(unread.oldest + time, bySize);
}

async function unreadOf(cluster: Cluster, topic: TopicInfo, index: number, offset: number, end: number, now: number) {
  const { leader, leaderEpoch } = topic.partitions[index];
  if (offset >= end || !leader) return undefined;
  let unread: Unread | undefined;
  let errorCode = 0;
  // However little is asked for, a response's first batch comes whole.
  const partitions = [{ index, leaderEpoch, offset, lastEpoch: NO_EPOCH, maxBytes: 1 }];
  await fetchRaw(cluster.link(leader), { topicId: topic.id, partitions, maxBytes: 1, waitMs: 0 }, (response) => {
    errorCode = response.errorCode || (response.partitions[0]?.errorCode ?? 0);
    const batches = response.partitions[0]?.batches;
    if (!batches || batches.length < HEADER.size) return;
    const view = viewOf(batches);
    const stamped = readInt64(view, HEADER.maxTimestamp);
    const bytesEach = batchSize(view, 0) / (view.getInt32(HEADER.lastOffsetDelta) + 1);
    unread = { oldest: stamped < 0 ? now : stamped, bytes: bytesEach * (end - offset) };
  });
  if (errorCode === 0) return unread;
  if (errorName(errorCode) === "OFFSET_OUT_OF_RANGE") return "deleted";
  throw refusal(errorCode, partitionText(topic.name, index));
}

/** Undefined if the topic deletes nothing, or Kafka does not tell this client its settings. */
export async function retentionDeadline(cluster: Cluster, topic: TopicInfo, positions: Positions<KafkaPosition>) {
  const settings = await topicConfig(cluster, topic.name, SETTINGS).catch((error: OnceflowError) => {
    if (error.code !== "KAFKA_ACCESS_DENIED") throw error;
  });
  if (!settings?.["cleanup.policy"]?.includes("delete")) return undefined;
  const limit = (name: string) => (Number(settings[name] ?? -1) < 0 ? Infinity : Number(settings[name]));
  const retention = { time: limit("retention.ms"), bytes: limit("retention.bytes") };
  const ends = await listOffsets(cluster, topic, "lastStable");
  const now = Date.now();
  let deadline = now + retention.time;
  for (const [name, { offset }] of Object.entries(positions)) {
    const index = Number(name);
    if (!topic.partitions[index]) continue;
    const unread = await unreadOf(cluster, topic, index, offset, ends[index], now);
    deadline = Math.min(deadline, unread === "deleted" ? now : deadlineOf(retention, unread, now));
  }
  return Number.isFinite(deadline) ? Math.round(deadline) : undefined;
}
