import { brotliDecompressSync, gunzipSync } from "node:zlib";
import type { ColumnMetaData, SchemaTree } from "hyparquet";
import type { parquetHeader } from "hyparquet/src/column.js";
import { deltaBinaryUnpack } from "hyparquet/src/delta.js";
import { getMaxDefinitionLevel, getMaxRepetitionLevel } from "hyparquet/src/schema.js";
import { readVarInt } from "hyparquet/src/thrift.js";
import { compressors } from "hyparquet-compressors";
import { viewOf } from "../../buffers.ts";
import * as zstd from "../../zstd.ts";

// The library believes every size and count in a page, so one wrong byte could cost it all memory, or never end.

export type PageHeader = ReturnType<typeof parquetHeader>;
type Reader = { readonly view: DataView; offset: number };

const MAX_PAGE_BYTES = 512 * 2 ** 20;
const MAX_PAGE_VALUES = 2 ** 24;
/** Writers fill up their last run of packed values, DuckDB to a multiple of 256. */
const PADDING = 4096;

const TOO_LARGE = `a page expands past the limit of ${MAX_PAGE_BYTES / 2 ** 20} MiB, and must be written smaller`;
const WRONG_SIZE = "a page does not expand to its stated size";

export function expect(holds: unknown, otherwise: string): asserts holds {
  if (!holds) throw new Error(otherwise);
}

export function readerOf(bytes: Uint8Array): Reader {
  return { view: viewOf(bytes), offset: 0 };
}

const isCount = (count: number, most: number) => Number.isInteger(count) && count >= 0 && count <= most;

/** The number of a page's values, nulls included. Throws if the page is past a limit. */
export function valuesIn(header: PageHeader): number {
  const parts: Record<string, { num_values: number } | undefined> = {
    DATA_PAGE: header.data_page_header,
    DATA_PAGE_V2: header.data_page_header_v2,
    DICTIONARY_PAGE: header.dictionary_page_header,
  };
  const values = parts[header.type]?.num_values ?? -1;
  expect(isCount(values, Infinity) && isCount(header.uncompressed_page_size, Infinity), "a page's header is wrong");
  expect(header.uncompressed_page_size <= MAX_PAGE_BYTES, TOO_LARGE);
  expect(values <= MAX_PAGE_VALUES, `a page has more than ${MAX_PAGE_VALUES} values, and must be written smaller`);
  return values;
}

function decompress(codec: ColumnMetaData["codec"], data: Buffer, size: number): Uint8Array | undefined {
  if (codec === "UNCOMPRESSED") return data;
  if (codec === "ZSTD") return zstd.expand(data, size);
  if (codec === "GZIP" || codec === "BROTLI") {
    try {
      return (codec === "GZIP" ? gunzipSync : brotliDecompressSync)(data, { maxOutputLength: size });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ERR_BUFFER_TOO_LARGE") return undefined;
      throw error;
    }
  }
  const expand = compressors[codec];
  expect(expand, `its compression ${codec} is not supported`);
  return codec === "SNAPPY" && readVarInt(readerOf(data)) !== size ? undefined : expand(data, size);
}

/** In a buffer that ends with it, since the library reads past a view's end. */
export function expandPage(header: PageHeader, codec: ColumnMetaData["codec"], stored: Buffer): Uint8Array {
  const v2 = header.type === "DATA_PAGE_V2" ? header.data_page_header_v2 : undefined;
  const levels = v2 ? v2.repetition_levels_byte_length + v2.definition_levels_byte_length : 0;
  const size = header.uncompressed_page_size - levels;
  expect(isCount(levels, stored.length) && size >= 0, WRONG_SIZE);
  const used = v2?.is_compressed === false ? "UNCOMPRESSED" : codec;
  const data = size === 0 ? new Uint8Array() : decompress(used, stored.subarray(levels), size);
  expect(data?.length === size, WRONG_SIZE);
  if (levels === 0 && data.buffer.byteLength === size) return data;
  const page = new Uint8Array(levels + size);
  page.set(stored.subarray(0, levels));
  page.set(data, levels);
  return page;
}

/** Steps over runs of repeated and of packed values, and gives how many values they hold. */
function checkRuns(reader: Reader, length: number, width: number, values: number): number {
  const end = reader.offset + length;
  expect(width <= 32 && length >= 0 && end <= reader.view.byteLength, "a page's runs lie outside it");
  let seen = 0;
  while (seen < values && reader.offset < end) {
    const head = readVarInt(reader) >>> 0;
    const count = head & 1 ? (head >>> 1) * 8 : head >>> 1;
    expect(seen + count <= values + PADDING, "a run is longer than its page");
    reader.offset += head & 1 ? (head >>> 1) * width : Math.ceil(width / 8);
    seen += count;
  }
  reader.offset = end;
  return seen;
}

function readLength(reader: Reader): number {
  reader.offset += 4;
  return reader.view.getUint32(reader.offset - 4, true);
}

/** Gives the number of values that the deltas here declare. */
function checkDeltas({ view, offset }: Reader, values: number): number {
  const ahead = { view, offset };
  const [block, parts, count] = [readVarInt(ahead), readVarInt(ahead), readVarInt(ahead)];
  const sound = block > 0 && parts > 0 && parts <= MAX_PAGE_VALUES && (block / parts) % 8 === 0;
  expect(sound && isCount(count, values), "a page's deltas are wrong");
  return count;
}

/** Each value starts with a part of the one before, so a few bytes can stand for any number. */
function checkPrefixes(reader: Reader, values: number): void {
  const prefixes = new Int32Array(checkDeltas(reader, values));
  deltaBinaryUnpack(reader, prefixes.length, prefixes);
  expect(prefixes.reduce((sum, length) => sum + Math.abs(length), 0) <= MAX_PAGE_BYTES, TOO_LARGE);
  checkDeltas(reader, values);
}

/** Throws for an expanded data page whose counts the library must not follow. */
export function checkPage(header: PageHeader, page: Uint8Array, path: SchemaTree[], hasDictionary: boolean): void {
  const v2 = header.type === "DATA_PAGE_V2" ? header.data_page_header_v2 : undefined;
  const { num_values: values, encoding = "" } = v2 ?? header.data_page_header ?? { num_values: 0 };
  expect(isCount(v2?.num_nulls ?? 0, values), "a page has more nulls than values");
  const reader = readerOf(page);
  for (const [most, length] of [
    [getMaxRepetitionLevel(path), v2?.repetition_levels_byte_length],
    [getMaxDefinitionLevel(path), v2?.definition_levels_byte_length],
  ] as const) {
    if (most === 0) reader.offset += length ?? 0;
    else {
      const seen = checkRuns(reader, length ?? readLength(reader), 32 - Math.clz32(most), values);
      expect(seen >= values, "a page lacks levels");
    }
  }
  if (reader.offset === page.length) return;
  const isBoolean = path[path.length - 1].element.type === "BOOLEAN";
  if (encoding === "RLE") {
    expect(isBoolean, "a page has an encoding that does not fit its type");
    const length = readLength(reader);
    expect(reader.offset + length === page.length, "a page's runs do not fill it");
    checkRuns(reader, length, 1, values);
  } else if (encoding.endsWith("_DICTIONARY")) {
    expect(hasDictionary && !isBoolean, "a page lacks its dictionary");
    const width = page[reader.offset++];
    checkRuns(reader, page.length - reader.offset, width, values);
  } else if (encoding === "DELTA_BYTE_ARRAY") checkPrefixes(reader, values);
  else if (encoding.startsWith("DELTA_")) checkDeltas(reader, values);
}
