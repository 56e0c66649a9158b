import { gzipSync } from "node:zlib";
import type { Batch } from "../../data/batch.ts";
import { bufferOf } from "../../data/buffers.ts";
import type { Refusal } from "../../data/errors.ts";
import type { SinkInput } from "../sink.ts";
import { type Compression, compressionOf, type FileOptions } from "./options.ts";

/** Bytes in the order of rows, which can be cut and joined at each of `cuts`. */
export interface Lane {
  readonly bytes: Uint8Array;
  readonly cuts: Int32Array;
}

/** Rows that are compressed together. */
export interface Block {
  readonly rows: number;
  /** In a buffer of its own. */
  readonly bytes: Uint8Array;
}

/** A file is made in three steps, so that workers can do nearly all of the work, a batch at a time. */
export interface FileFormat<Packed extends Block = Block> {
  readonly extension: string;
  /** Lays out these rows of a batch. `cuts` count them, from 0 to all. If any is refused, the lanes are of no use. */
  spread(batch: Batch, rows: Uint32Array, cuts: Int32Array): { lanes: Lane[]; refused: Refusal[] };
  /** Takes a stretch of each lane. */
  pack(lanes: readonly Uint8Array[], rows: number): Packed;
  /** The parts of a whole file. */
  assemble(blocks: readonly Packed[]): Uint8Array[];
}

export type Compress = (bytes: Uint8Array) => Uint8Array;

/** Whether `spread` is asked for all of a batch's rows, which then are in its order. */
export const isWhole = ({ length }: Batch, cuts: Int32Array) => cuts.length === 2 && cuts[1] === length;

/** Fewer rows than this compress badly, and wait for more of their file. */
export const fillsBlock = (rows: number, bytes: number) => rows >= 4096 || bytes >= 256 * 1024;

async function compressorOf(compression: Compression): Promise<Compress> {
  if (compression === "none") return (bytes) => bytes;
  if (compression === "gzip") return (bytes) => gzipSync(bytes, { level: 3 });
  if (compression === "zstd") {
    const { compress } = await import("../../data/zstd.ts");
    return (bytes) => compress(bytes, 1);
  }
  const { snappyCompress } = await import("@platformatic/wasm-utils");
  return (bytes) => snappyCompress(bufferOf(bytes));
}

/** `stored` are the columns of the input that files hold. Batches come with those alone. */
export async function formatOf(input: SinkInput<FileOptions>, stored: readonly number[]): Promise<FileFormat> {
  const { options } = input;
  const compress = await compressorOf(compressionOf(options));
  const schema = stored.map((column) => input.schema[column]);
  if (options.format === "jsonl") return (await import("./jsonl.ts")).jsonlFormat(schema, options, compress);
  return (await import("./parquet/parquet.ts")).parquetFormat({ ...input, schema }, compress);
}
