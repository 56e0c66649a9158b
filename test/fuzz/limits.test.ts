import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { brotliCompressSync, constants, gzipSync } from "node:zlib";
import { lz4Compress, snappyCompress } from "@platformatic/wasm-utils";
import { ByteWriter, parquetWriteBuffer } from "hyparquet-writer";
import { writePageHeader } from "hyparquet-writer/src/datapage.js";
import { writeMetadata } from "hyparquet-writer/src/metadata.js";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { csv, type Format, json, parquet, t } from "../../src/index.ts";
import { Load } from "../csv/loading.ts";
import { noWaiting, scratchFile } from "../file/reader.ts";
import { encodeBatch, fetchReader, seal } from "../kafka/batches.ts";
import { lacks } from "../support/programs.ts";

const MiB = 2 ** 20;
/** What this process may take beyond its size at the start. The bombs expand to more, or say that they do. */
const CAP = 448 * MiB;

const times = (count: number, part: Uint8Array) => Buffer.concat(Array(count).fill(part));
const ones = Buffer.alloc(MiB, "1");
/** A member or a block for each MiB, so that no bomb is ever whole here. */
const gzipBomb = (mebibytes: number) => times(mebibytes, gzipSync(ones));

function zstdBomb(header: string): Buffer {
  const block = (last: number) => Buffer.of(2 + last, 0, 0x10, 0x31);
  return Buffer.concat([Buffer.from(`28b52ffd${header}`, "hex"), times(8 * 1024 - 1, block(0)), block(1)]);
}

function xerialBomb(): Buffer {
  const block = snappyCompress(ones);
  const sized = Buffer.concat([Buffer.from(block.length.toString(16).padStart(8, "0"), "hex"), block]);
  return Buffer.concat([Buffer.from("\x82SNAPPY\0\0\0\0\x01\0\0\0\x01", "latin1"), times(600, sized)]);
}

function lz4Bomb(): Buffer {
  const frame = lz4Compress(ones.subarray(0, 64 * 1024));
  const first = 7 + (frame[4] & 0x08 ? 8 : 0);
  const blocks = times(16 * 1024, frame.subarray(first, first + 4 + frame.readUInt32LE(first)));
  return Buffer.concat([frame.subarray(0, first), blocks, Buffer.alloc(4)]);
}

/** A file of one page in one required column, which says of itself what it is told to. */
function parquetOf(page: Uint8Array, { codec = "UNCOMPRESSED", size = page.length, values = 1, encoding = "PLAIN" }) {
  const out = new ByteWriter();
  const type = encoding === "RLE" ? "BOOLEAN" : "BYTE_ARRAY";
  const levels = { definition_level_encoding: "RLE", repetition_level_encoding: "RLE" };
  const sizes = { uncompressed_page_size: size, compressed_page_size: page.length };
  out.appendBytes(Buffer.from("PAR1"));
  writePageHeader(out, { type: "DATA_PAGE", ...sizes, data_page_header: { num_values: values, encoding, ...levels } });
  out.appendBytes(page);
  const [rows, bytes] = [BigInt(values), BigInt(out.index - 4)];
  const place = { data_page_offset: 4n, total_compressed_size: bytes, total_uncompressed_size: bytes };
  const column = { type, codec, encodings: [encoding], path_in_schema: ["id"], num_values: rows, ...place };
  writeMetadata(out, {
    ...{ version: 2, num_rows: rows },
    schema: [
      { name: "root", num_children: 1 },
      { name: "id", type, repetition_type: "REQUIRED" },
    ],
    row_groups: [{ columns: [{ file_offset: 4n, meta_data: column }], total_byte_size: bytes, num_rows: rows }],
  });
  return Buffer.concat([out.getBytes(), Buffer.from("PAR1")]);
}

const Id = t.record({ id: t.string() });

function load(content: Uint8Array, format: Format): Promise<Load> {
  noWaiting();
  return new Load(scratchFile(content, "a"), () => format).run();
}

/**
 * At the cap, V8 collects garbage to make room for a buffer, but aborts if its compiler or its young heap needs the
 * room. So no case may start with another's garbage. Buffers are freed in the background; the second pass waits for it.
 */
function collectGarbage(): void {
  setFlagsFromString("--expose-gc");
  runInNewContext("gc(); gc();");
}

describe.skipIf(lacks("prlimit"))("under a memory cap", () => {
  const cap = (bytes: number | string) => void execFileSync("prlimit", [`--pid=${process.pid}`, `--data=${bytes}:`]);
  beforeAll(() => cap(1024 * Number(/VmData:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))?.[1]) + CAP));
  beforeEach(collectGarbage);
  afterAll(() => cap("unlimited"));

  test("the cap holds", () => {
    expect(() => Buffer.alloc(CAP + 64 * MiB)).toThrow(/allocation failed/);
  });

  test("a gzip file's endless record is one dead letter, and the next loads", async () => {
    const file = Buffer.concat([gzipSync('{"id":"a"}\n{"id":"'), gzipBomb(480), gzipSync('"}\n{"id":"b"}\n')]);
    const { rows, letters } = await load(file, json(Id));
    expect(rows).toEqual([{ id: "a" }, { id: "b" }]);
    expect(letters).toMatchObject([{ origin: "a:2", reason: expect.stringContaining("limit of 64 MiB") }]);
  });

  test("a gzip file's endless CSV row stops the run", async () => {
    const file = Buffer.concat([gzipSync("id,n\na,1\nb,"), gzipBomb(480)]);
    await expect(load(file, csv(Id))).rejects.toMatchObject({ code: "CSV_ROW_TOO_LARGE" });
  });

  test("endless nesting is a dead letter", async () => {
    const { letters } = await load(Buffer.from(`{"id":"a"}\n{"id":${"[".repeat(4 * MiB)}\n`), json(Id));
    expect(letters).toMatchObject([{ reason: expect.stringContaining("256 levels") }]);
  });

  test("endless columns stop the run", async () => {
    const wide = `${Array.from({ length: 5000 }, (_, i) => `c${i}`)}\n`;
    await expect(load(Buffer.from(wide + wide), csv(Id))).rejects.toMatchObject({ code: "CSV_HEADER" });
  });

  const HEADER_GIB = "8080808004";
  test.for<[string, number, () => Buffer]>([
    ["gzip", 1, () => gzipBomb(1024)],
    ["snappy", 2, () => Buffer.concat([Buffer.from(`${HEADER_GIB}0031`, "hex"), times(1000, Buffer.of(0xfe, 1, 0))])],
    ["framed snappy", 2, xerialBomb],
    ["lz4", 3, lz4Bomb],
    ["zstd", 4, () => zstdBomb("805800000040")],
    ["zstd of no stated size", 4, () => zstdBomb("0058")],
  ])("a Kafka batch of %s is one dead letter", async ([, flags, bomb]) => {
    const batch = (base: number, flags = 0) => encodeBatch({ base, flags, records: [{ delta: 0, value: "a" }] });
    const log = Buffer.concat([seal(Buffer.concat([batch(0, flags).subarray(0, 61), bomb()])), batch(1)]);
    const { groups } = (await fetchReader())(log);
    expect(groups.flatMap(({ positions }) => [...positions])).toEqual([0, 1]);
    expect(groups.flatMap(({ refused }) => refused)).toEqual([
      { row: 0, reason: expect.stringContaining("limit of 128 MiB") },
    ]);
  });

  const WRONG = /does not expand to its stated size/;
  const brotli = () => brotliCompressSync(Buffer.alloc(16 * MiB), { params: { [constants.BROTLI_PARAM_QUALITY]: 1 } });
  /** Deltas for 2^20 values that start at 1 MiB and stay there. */
  const prefixes = Buffer.from("80804001808040808080010000", "hex");
  const shared = () => {
    const data = [Array(3000).fill("1".repeat(MiB))];
    return Buffer.from(parquetWriteBuffer({ columnData: [{ name: "id", data }], schema: LIST, statistics: false }));
  };
  const LIST = [
    { name: "root", num_children: 1 },
    { name: "id", repetition_type: "REQUIRED", converted_type: "LIST", num_children: 1 },
    { name: "list", repetition_type: "REPEATED", num_children: 1 },
    { name: "element", repetition_type: "REQUIRED", type: "BYTE_ARRAY", converted_type: "UTF8" },
  ];

  test.for<[string, RegExp, () => Buffer]>([
    ["a page past the limit", /limit of 512 MiB/, () => parquetOf(gzipBomb(1024), { codec: "GZIP", size: 2 ** 30 })],
    ["gzip past its stated size", WRONG, () => parquetOf(gzipBomb(1024), { codec: "GZIP", size: 100 })],
    ["zstd past its stated size", WRONG, () => parquetOf(zstdBomb("0058"), { codec: "ZSTD", size: 100 })],
    ["brotli past its stated size", WRONG, () => parquetOf(brotli(), { codec: "BROTLI", size: 100 })],
    ["snappy past its stated size", WRONG, () => parquetOf(snappyCompress(ones), { codec: "SNAPPY", size: 100 })],
    ["too many values", /16777216 values/, () => parquetOf(Buffer.alloc(8), { values: 2 ** 30 })],
    [
      "an endless run",
      /run is longer/,
      () => parquetOf(Buffer.from("06000000feffffff0701", "hex"), { encoding: "RLE" }),
    ],
    ["shared prefixes", /limit of 512 MiB/, () => parquetOf(prefixes, { encoding: "DELTA_BYTE_ARRAY", values: MiB })],
    ["a list that repeats a long value", /limit of 2 GiB/, shared],
  ])("a Parquet file with %s stops the run", async ([, message, file]) => {
    const error = { code: "FILE_DAMAGED", message: expect.stringMatching(message) };
    await expect(load(file(), parquet(Id))).rejects.toMatchObject(error);
  });
});
