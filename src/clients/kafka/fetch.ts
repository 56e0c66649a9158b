import { createAPI, fetchRequest, type Reader } from "./library.ts";
import type { Link } from "./link.ts";

export interface FetchPartition {
  readonly index: number;
  readonly leaderEpoch: number;
  readonly offset: number;
  /** The leader epoch of the record before `offset`, or -1. With it the broker notices a log that has diverged. */
  readonly lastEpoch: number;
  readonly maxBytes: number;
}

export interface FetchRequest {
  readonly topicId: string;
  readonly partitions: readonly FetchPartition[];
  readonly maxBytes: number;
  readonly waitMs: number;
  /** Default: `READ_COMMITTED`. */
  readonly isolation?: number;
}

export interface AbortedTransaction {
  readonly producer: bigint;
  readonly firstOffset: number;
}

export interface FetchedPartition {
  readonly index: number;
  readonly errorCode: number;
  readonly highWatermark: number;
  readonly lastStable: number;
  readonly diverged: boolean;
  /** In no particular order. */
  readonly aborted: readonly AbortedTransaction[];
  /** Raw record batches, of which the last may be cut short. */
  readonly batches: Uint8Array;
}

export interface FetchResponse {
  readonly errorCode: number;
  readonly throttleMs: number;
  readonly partitions: readonly FetchedPartition[];
}

export const READ_UNCOMMITTED = 0;
export const READ_COMMITTED = 1;
const DIVERGING_EPOCH_TAG = 0;

const readOffset = (reader: Reader) => Number(reader.readInt64());

function readPartition(reader: Reader): FetchedPartition {
  const index = reader.readInt32();
  const errorCode = reader.readInt16();
  const highWatermark = readOffset(reader);
  const lastStable = readOffset(reader);
  reader.skip(8); // The log's start.
  const aborted = reader.readArray((r) => ({ producer: r.readInt64(), firstOffset: readOffset(r) }));
  reader.skip(4); // The preferred replica.
  const batches = reader.readBytes();
  let diverged = false;
  for (let tags = reader.readUnsignedVarInt(); tags > 0; tags--) {
    if (reader.readUnsignedVarInt() === DIVERGING_EPOCH_TAG) diverged = true;
    reader.skip(reader.readUnsignedVarInt());
  }
  return { index, errorCode, highWatermark, lastStable, diverged, aborted, batches };
}

function readResponse(reader: Reader): FetchResponse {
  const throttleMs = reader.readInt32();
  const errorCode = reader.readInt16();
  reader.skip(4); // The session.
  const topics = reader.readArray((r) => r.skip(16).readArray(readPartition, true, false));
  return { errorCode, throttleMs, partitions: topics.flat() };
}

/** Version 13 is the first that names a topic by its id, so a re-created topic is never read by mistake. */
export const FETCH = { key: 1, version: 13 } as const;

/**
 * Fetches with no fetch session, and leaves the record batches unparsed. They are valid only
 * while `use` runs.
 */
export async function fetchRaw(
  link: Link,
  request: FetchRequest,
  use: (response: FetchResponse) => void,
): Promise<void> {
  const { topicId, partitions, maxBytes, waitMs, isolation = READ_COMMITTED } = request;
  const api = createAPI(FETCH.key, FETCH.version, fetchRequest, (_correlation, _key, _version, reader) => {
    use(readResponse(reader));
    return true;
  });
  const wanted = partitions.map((partition) => ({
    partition: partition.index,
    currentLeaderEpoch: partition.leaderEpoch,
    fetchOffset: BigInt(partition.offset),
    lastFetchedEpoch: partition.lastEpoch,
    partitionMaxBytes: partition.maxBytes,
  }));
  await link.send(api, waitMs, 1, maxBytes, isolation, 0, -1, [{ topicId, partitions: wanted }], [], "");
}
