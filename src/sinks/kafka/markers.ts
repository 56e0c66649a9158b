import { SETTLE_MS } from "../../clients/kafka/admin.ts";
import {
  batchSize,
  CODEC,
  CONTROL,
  corrupt,
  HEADER,
  Malformed,
  readInt64,
  TRANSACTIONAL,
} from "../../clients/kafka/batch.ts";
import { verifyChecksum } from "../../clients/kafka/checksum.ts";
import type { Cluster, TopicInfo } from "../../clients/kafka/cluster.ts";
import { errorName, refusal, Unsettled } from "../../clients/kafka/faults.ts";
import { fetchRaw, READ_UNCOMMITTED } from "../../clients/kafka/fetch.ts";
import { leaderless, listOffsets, partitionText } from "../../clients/kafka/offsets.ts";
import { knownTopic } from "../../clients/kafka/topic.ts";
import { isAbort, RecordWalker } from "../../clients/kafka/walker.ts";
import { viewOf } from "../../data/buffers.ts";
import { OnceflowError } from "../../data/errors.ts";
import { FORMAT, requireFormat, rethrowTooNew } from "../../data/stored.ts";
import type { Schema } from "../../data/types.ts";
import { batchOf } from "../../data/values.ts";
import type { Held } from "../sink.ts";
import { type Chunk, encoderOf } from "./encoder.ts";
import type { Topic } from "./topics.ts";

/** What a transaction records beside its rows. Its key is the transactional id. */
export interface Marker extends Held {
  /** The id of each topic that is written to, by name. */
  readonly topics: Readonly<Record<string, string>>;
}

const MiB = 1024 * 1024;

/** Compaction leaves the active segment alone, so small segments keep the whole log short. */
export const MARKER_CONFIG = {
  "cleanup.policy": "compact",
  "segment.bytes": 8 * MiB,
  "max.message.bytes": 8 * MiB,
  "min.compaction.lag.ms": 0,
  // The commit of a marker that was compacted away stays for this long.
  "delete.retention.ms": 600_000,
};

const FIRST_WINDOW = 64;
const GROWTH = 16;
const NO_EPOCH = -1;

const text = (name: string) => ({ name, type: { kind: "string" }, nullable: false, optional: false }) as const;
const SCHEMA: Schema = [text("key"), text("value")];

export function requireLasting(topic: Topic): Topic {
  if (!topic.expires) return topic;
  const what = `The topic "${topic.info.name}" holds the sink's markers, and would let them expire.`;
  throw new OnceflowError("fatal", "KAFKA_MARKERS", `${what} Set its cleanup.policy to compact.`);
}

/** For the first partition, which holds all markers however many the topic has. */
export async function markerChunk({ info, rules }: Topic, key: string, marker: Marker): Promise<Chunk> {
  const options = { key: "key", value: "value", compression: marker.refused?.length ? "zstd" : "none" } as const;
  const encode = await encoderOf({ name: info.name, options, schema: SCHEMA }, { ...rules, partitions: 1 });
  const { chunk } = encode(batchOf(SCHEMA, [{ key, value: JSON.stringify({ format: FORMAT, ...marker }) }]));
  if (chunk.unfit.length === 0) return chunk;
  const message = `The topic "${info.name}" does not take this checkpoint's marker. ${chunk.unfit[0].reason}`;
  throw new OnceflowError("fatal", "KAFKA_MARKERS", message);
}

/**
 * Follows one key through the log. It reads uncommitted and goes by the commits and aborts themselves, because a
 * committed read would end at any other pipeline's open transaction.
 */
class Search {
  /** Null after a tombstone. */
  found: string | null | undefined;
  readonly #key: Buffer;
  readonly #walker = new RecordWalker();
  /** By producer. */
  readonly #open = new Map<bigint, string | null>();

  constructor(key: string) {
    this.#key = Buffer.from(key);
  }

  /** A transaction has written to the key, and the log does not show its end yet. */
  get unsettled(): boolean {
    return this.#open.size > 0;
  }

  /** Takes in whole batches, and gives the offset after them. */
  async take(bytes: Buffer, from: number): Promise<number> {
    const view = viewOf(bytes);
    let next = from;
    for (let at = 0; at + HEADER.size <= bytes.length; at += batchSize(view, at)) {
      const end = at + batchSize(view, at);
      if (end > bytes.length) break;
      verifyChecksum(bytes, view, at, end);
      next = readInt64(view, at + HEADER.baseOffset) + view.getInt32(at + HEADER.lastOffsetDelta) + 1;
      const attributes = view.getInt16(at + HEADER.attributes);
      const count = view.getInt32(at + HEADER.count);
      const producer = view.getBigInt64(at + HEADER.producer);
      if (count === 0) continue;
      if (attributes & CONTROL) {
        if (this.#open.has(producer) && !isAbort(bytes, view, at)) this.found = this.#open.get(producer);
        this.#open.delete(producer);
        continue;
      }
      const stored = bytes.subarray(at + HEADER.size, end);
      const value = this.#valueIn(attributes & CODEC ? await expanded(attributes & CODEC, stored) : stored, count);
      if (value === undefined) continue;
      if (attributes & TRANSACTIONAL) this.#open.set(producer, value);
      else this.found = value;
    }
    return next;
  }

  #valueIn(records: Buffer, count: number): string | null | undefined {
    const walker = this.#walker;
    let value: string | null | undefined;
    walker.reset(records, 0, records.length);
    for (let i = 0; i < count; i++) {
      walker.next();
      const { keyStart, keyLength, valueStart, valueLength } = walker;
      if (keyLength !== this.#key.length || this.#key.compare(records, keyStart, keyStart + keyLength) !== 0) continue;
      value = valueLength < 0 ? null : records.toString("utf8", valueStart, valueStart + valueLength);
    }
    return value;
  }
}

async function expanded(codec: number, stored: Uint8Array): Promise<Buffer> {
  const records = (await import("../../clients/kafka/codecs.ts")).decompress(codec, stored);
  if (!records) throw new Malformed("it is too large for a marker");
  return Buffer.from(records);
}

async function fetchFrom(cluster: Cluster, { name, id, partitions }: TopicInfo, offset: number): Promise<Buffer> {
  const [{ leader, leaderEpoch }] = partitions;
  if (!leader) throw leaderless(name, 0);
  const wanted = { index: 0, leaderEpoch, offset, lastEpoch: NO_EPOCH, maxBytes: MiB };
  const request = { topicId: id, partitions: [wanted], maxBytes: MiB, waitMs: 0, isolation: READ_UNCOMMITTED };
  let [code, bytes] = [0, Buffer.alloc(0)];
  await fetchRaw(cluster.link(leader), request, ({ errorCode, partitions: [fetched] }) => {
    code = errorCode || fetched.errorCode;
    if (code === 0) bytes = Buffer.from(fetched.batches);
  });
  if (code !== 0 && errorName(code) !== "OFFSET_OUT_OF_RANGE") throw refusal(code, `topic "${name}"`);
  return bytes;
}

async function search(cluster: Cluster, topic: TopicInfo, key: string, from: number, to: number) {
  const search = new Search(key);
  for (let offset = from; offset < to; ) {
    const origin = `${partitionText(topic.name, 0)}@${offset}`;
    const next = await search.take(await fetchFrom(cluster, topic, offset), offset).catch((error) => {
      throw error instanceof Malformed ? corrupt(origin, error.message) : error;
    });
    if (next <= offset) throw new Unsettled(`Kafka does not serve ${origin} just now.`);
    offset = next;
  }
  return search;
}

function parsed(value: string, topic: string, key: string): Marker {
  try {
    const { format, id, refused, topics } = JSON.parse(value);
    if (!Number.isInteger(format)) throw new Error("it names no format");
    requireFormat(format, `The marker "${key}" in the topic "${topic}"`);
    return { id, refused, topics: Object.fromEntries(Object.entries<string>(topics)) };
  } catch (error) {
    rethrowTooNew(error);
    const message = `The record with the key "${key}" in the topic "${topic}" is no marker. Choose another \`markers\` topic.`;
    throw new OnceflowError("fatal", "KAFKA_MARKERS", message);
  }
}

/** The key's last committed marker below the high watermark. It looks at ever longer ends of the log. */
export function readMarker(cluster: Cluster, name: string, key: string): Promise<Marker> {
  return cluster.settled(SETTLE_MS, async () => {
    const whole = await knownTopic(cluster, name);
    const topic = { ...whole, partitions: whole.partitions.slice(0, 1) };
    const [[start], [end]] = await Promise.all([
      listOffsets(cluster, topic, "start"),
      listOffsets(cluster, topic, "highWatermark"),
    ]);
    for (let window = FIRST_WINDOW; ; window *= GROWTH) {
      const from = Math.max(start, end - window);
      const { found, unsettled } = await search(cluster, topic, key, from, end);
      if (typeof found === "string") return { ...parsed(found, name, key), unsettled };
      if (found === null || from === start) return { id: undefined, topics: {}, unsettled };
    }
  });
}
