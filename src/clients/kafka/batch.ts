import { OnceflowError } from "../../data/errors.ts";

/** Where the fields of a record batch's header lie, in Kafka's message format 2. */
export const HEADER = {
  baseOffset: 0,
  length: 8,
  leaderEpoch: 12,
  magic: 16,
  crc: 17,
  attributes: 21,
  lastOffsetDelta: 23,
  baseTimestamp: 27,
  maxTimestamp: 35,
  producer: 43,
  producerEpoch: 51,
  sequence: 53,
  count: 57,
  size: 61,
} as const;

/** The bits of a batch's attributes. */
export const CODEC = 0x07;
export const LOG_APPEND_TIME = 0x08;
export const TRANSACTIONAL = 0x10;
export const CONTROL = 0x20;

export const FORMAT = 2;
/** A compression's place here is its number in a batch's attributes. */
export const COMPRESSIONS = ["none", "gzip", "snappy", "lz4", "zstd"] as const;

/** Exact up to 2^53, which no offset reaches. */
export function readInt64(view: DataView, at: number): number {
  return view.getInt32(at) * 2 ** 32 + view.getUint32(at + 4);
}

/** The size of the batch that starts here, header included. */
export function batchSize(view: DataView, at: number): number {
  return HEADER.leaderEpoch + view.getInt32(at + HEADER.length);
}

/** What is wrong with a batch. Whoever knows which batch it is turns this into the error that users see. */
export class Malformed extends Error {}

export function originOf(topic: string, partition: number | string, offset: number): string {
  return `${topic}[${partition}]@${offset}`;
}

export function corrupt(origin: string, fault: string): OnceflowError {
  return new OnceflowError(
    "fatal",
    "KAFKA_CORRUPT",
    `The record batch at ${origin} is corrupt: ${fault}. Nothing was skipped. ` +
      "Run again in case it was damaged on the way, and otherwise move the partition's leader to a sound replica.",
  );
}
