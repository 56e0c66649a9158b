import { gzipSync } from "node:zlib";
import * as zstd from "@bokuweb/zstd-wasm";
import { crc32c } from "@node-rs/crc32";
import { lz4Compress, snappyCompress } from "@platformatic/wasm-utils";
import type { AbortedTransaction } from "../../src/clients/kafka/fetch.ts";
import { cut } from "../../src/sources/kafka/cut.ts";
import { type KafkaMetadata, kafka } from "../../src/sources/kafka/kafka.ts";
import { listRecords, undecoded } from "./reading.ts";

/** A plain encoder of Kafka's message format, for the inputs that no producer would send. */
export interface TestRecord {
  readonly delta: number;
  readonly value: string | Buffer | null;
  readonly key?: string | Buffer | null;
  readonly timeDelta?: number;
  readonly headers?: readonly (readonly [string | Buffer, string | Buffer | null])[];
}

export interface TestBatch {
  readonly base: number;
  readonly records: readonly TestRecord[];
  readonly lastDelta?: number;
  readonly codec?: keyof typeof CODECS;
  readonly flags?: number;
  readonly producer?: number;
  readonly time?: bigint;
  readonly epoch?: number;
}

const int32 = (value: number) => Buffer.from(value.toString(16).padStart(8, "0"), "hex");

function xerial(data: Buffer): Buffer {
  const parts: Uint8Array[] = [Buffer.from("\x82SNAPPY\0", "latin1"), int32(1), int32(1)];
  for (let at = 0; at < data.length; at += 32_768) {
    const block = snappyCompress(data.subarray(at, at + 32_768));
    parts.push(int32(block.length), block);
  }
  return Buffer.concat(parts);
}

export const CODECS = {
  none: [0, (data: Buffer) => data],
  gzip: [1, (data: Buffer) => gzipSync(data, { level: 1 })],
  snappy: [2, snappyCompress],
  xerial: [2, xerial],
  lz4: [3, lz4Compress],
  zstd: [4, (data: Buffer) => zstd.compress(data, 1)],
} as const;

function varint(value: number): Buffer {
  const bytes: number[] = [];
  let rest = value < 0 ? -2n * BigInt(value) - 1n : 2n * BigInt(value);
  for (; rest >= 128n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Buffer.from([...bytes, Number(rest)]);
}

function run(data: string | Buffer | null): Buffer[] {
  const bytes = typeof data === "string" ? Buffer.from(data) : data;
  return bytes ? [varint(bytes.length), bytes] : [varint(-1)];
}

function encodeRecord({ delta, value, key = null, timeDelta = 0, headers = [] }: TestRecord): Buffer[] {
  const start = [Buffer.alloc(1), varint(timeDelta), varint(delta)];
  const parts = [...start, ...run(key), ...run(value), varint(headers.length), ...headers.flat().flatMap(run)];
  return [varint(parts.reduce((sum, part) => sum + part.length, 0)), ...parts];
}

/** Gives a batch the length and checksum that fit its bytes. */
export function seal(batch: Buffer): Buffer {
  batch.writeInt32BE(batch.length - 12, 8);
  batch.writeUInt32BE(crc32c(batch.subarray(21)), 17);
  return batch;
}

export function encodeBatch(batch: TestBatch): Buffer {
  const { base, records, codec = "none", flags = 0, producer = -1, time = 0n, epoch = 0 } = batch;
  const [id, compress] = CODECS[codec];
  const header = Buffer.alloc(61);
  header.writeBigInt64BE(BigInt(base), 0);
  header.writeInt32BE(epoch, 12);
  header[16] = 2;
  header.writeInt16BE(id | flags, 21);
  header.writeInt32BE(batch.lastDelta ?? records.at(-1)?.delta ?? 0, 23);
  header.writeBigInt64BE(time, 27);
  header.writeBigInt64BE(BigInt(producer), 43);
  header.writeInt32BE(records.length, 57);
  return seal(Buffer.concat([header, compress(Buffer.concat(records.flatMap(encodeRecord)))]));
}

export interface Fetch {
  readonly from?: number;
  readonly to?: number;
  readonly highWatermark?: number;
  readonly aborted?: AbortedTransaction[];
}

/** Takes fetched bytes through both halves of the source: the main thread's, then the worker's. */
export async function fetchReader(metadata: KafkaMetadata = {}) {
  const source = kafka({ brokers: [], topic: "orders", format: undecoded, metadata });
  const unpack = await source.unpacker();
  return (log: Buffer, fetch: Fetch = {}) => {
    const { from = 0, to = Infinity, highWatermark = Infinity, aborted = [] } = fetch;
    const origin = (offset: number) => source.origin("2", offset);
    const { cuts } = cut({ batches: log, aborted, highWatermark, from, to, origin });
    const groups = cuts.flatMap(({ bytes, from, to }) =>
      bytes ? [...unpack({ bytes, detail: { partition: 2, from, to } })] : [],
    );
    return {
      cuts,
      groups,
      next: cuts.at(-1)?.to ?? from,
      get records() {
        return listRecords(source, groups);
      },
    };
  };
}
