import { createRequire } from "node:module";
import { gunzipSync, gzipSync } from "node:zlib";
import { bufferOf } from "../../data/buffers.ts";
import { messageOf } from "../../data/errors.ts";
import { MAX_RECORD_BYTES } from "../../data/types.ts";
import * as zstd from "../../data/zstd.ts";
import { COMPRESSIONS, Malformed } from "./batch.ts";

/** What one compressed batch may expand to: room for a record at the size limit, and its neighbours. */
export const MAX_BATCH_BYTES = 2 * MAX_RECORD_BYTES;

/** Gives undefined, before it takes that memory, if the result would be past `MAX_BATCH_BYTES`. */
type Codec = (data: Buffer) => Uint8Array | undefined;

let blockCodecs: typeof import("@platformatic/wasm-utils") | undefined;

function wasm(): NonNullable<typeof blockCodecs> {
  blockCodecs ??= createRequire(import.meta.url)("@platformatic/wasm-utils");
  return blockCodecs as NonNullable<typeof blockCodecs>;
}

const gzip: Codec = (data) => {
  try {
    return gunzipSync(data, { maxOutputLength: MAX_BATCH_BYTES });
  } catch (error) {
    if ((error as { code?: string }).code === "ERR_BUFFER_TOO_LARGE") return undefined;
    throw error;
  }
};

const XERIAL_MAGIC = Buffer.from("\x82SNAPPY\0", "latin1");
const XERIAL_HEADER = 16;

/** A snappy block starts with its expanded size. */
function snappySize(block: Buffer): number {
  let size = 0;
  for (let i = 0; i < 5; i++) {
    size += (block.readUInt8(i) & 0x7f) * 128 ** i;
    if (block[i] < 0x80) break;
  }
  return size;
}

/** Java's producer frames its blocks as the xerial library does. Others send one raw block. */
const snappy: Codec = (data) => {
  const blocks: Buffer[] = [];
  if (data.subarray(0, XERIAL_MAGIC.length).equals(XERIAL_MAGIC)) {
    for (let at = XERIAL_HEADER; at < data.length; at += 4 + data.readUInt32BE(at)) {
      blocks.push(data.subarray(at + 4, at + 4 + data.readUInt32BE(at)));
    }
  } else blocks.push(data);
  if (blocks.reduce((sum, block) => sum + snappySize(block), 0) > MAX_BATCH_BYTES) return undefined;
  const parts = blocks.map((block) => wasm().snappyDecompress(block));
  return parts.length === 1 ? parts[0] : Buffer.concat(parts);
};

/** The most that an LZ4 frame can expand to. It is close, since producers fill every block but the last. */
function lz4Bound(frame: Buffer): number {
  const flags = frame.readUInt8(4);
  const blockLimit = 2 ** (8 + 2 * ((frame.readUInt8(5) >> 4) & 7));
  const blockChecksum = flags & 0x10 ? 4 : 0;
  let bound = 0;
  for (let at = 7 + (flags & 0x08 ? 8 : 0) + (flags & 0x01 ? 4 : 0); frame.readUInt32LE(at) !== 0; ) {
    const size = frame.readUInt32LE(at) & 0x7fffffff;
    bound += Math.min(blockLimit, 255 * size);
    at += 4 + size + blockChecksum;
  }
  return bound;
}

const lz4: Codec = (data) => (lz4Bound(data) > MAX_BATCH_BYTES ? undefined : wasm().lz4Decompress(data));

/** In the order of `COMPRESSIONS`. */
const CODECS: readonly ({ readonly expand: Codec; shrink(data: Buffer): Uint8Array } | undefined)[] = [
  undefined,
  { expand: gzip, shrink: (data) => gzipSync(data) },
  { expand: snappy, shrink: (data) => wasm().snappyCompress(data) },
  { expand: lz4, shrink: (data) => wasm().lz4Compress(data) },
  { expand: (data) => zstd.expand(data, MAX_BATCH_BYTES), shrink: (data) => zstd.compress(data, 3) },
];

/** Expands a batch's records. Undefined if they are past `MAX_BATCH_BYTES`. */
export function decompress(id: number, data: Uint8Array): Uint8Array | undefined {
  const entry = CODECS[id];
  if (!entry) throw new Malformed(`it names the unknown compression ${id}`);
  try {
    return entry.expand(bufferOf(data));
  } catch (error) {
    throw new Malformed(`its ${COMPRESSIONS[id]} data cannot be expanded (${messageOf(error)})`);
  }
}

export function compress(id: number, data: Uint8Array): Uint8Array {
  return CODECS[id]?.shrink(bufferOf(data)) ?? data;
}
