import type { CompressionCodec } from "hyparquet";
import { ByteWriter } from "hyparquet-writer/src/bytewriter.js";
import { writeMetadata } from "hyparquet-writer/src/metadata.js";
import { release } from "../../../data/buffers.ts";
import type { Refusal } from "../../../data/errors.ts";
import type { SinkInput } from "../../sink.ts";
import { type Block, type Compress, type FileFormat, isWhole, type Lane } from "../format.ts";
import { type Compression, compressionOf, type FileOptions } from "../options.ts";
import { rangeOf } from "./bounds.ts";
import { leavesOf, ownersOf } from "./levels.ts";
import { appendPage, type Page } from "./pages.ts";
import { plainOf } from "./plain.ts";
import { type Footer, fileSchemaOf, type Leaf } from "./schema.ts";

/*
 * The library writes headers, levels and the footer. Its own way to write values makes an object of each, and takes
 * several times as long as all the rest of a load. Ours are nearly in Parquet's plain encoding already.
 */

/** A page of each leaf, one after the other. Pages share no dictionary, so those of many blocks make one row group. */
interface Pages extends Block {
  readonly pages: readonly Page[];
}

type RowGroup = Footer["row_groups"][number];
type ColumnChunk = RowGroup["columns"][number];

const MAGIC = Buffer.from("PAR1");
/** A row group ends with the block that reaches either. The bytes are counted before compression. */
const GROUP_ROWS = 2 ** 19;
const GROUP_BYTES = 128 * 1024 * 1024;

const CODECS: Readonly<Record<Compression, CompressionCodec>> = {
  none: "UNCOMPRESSED",
  snappy: "SNAPPY",
  gzip: "GZIP",
  zstd: "ZSTD",
};

const sum = <T>(items: readonly T[], of: (item: T) => number) => items.reduce((total, item) => total + of(item), 0);

function* rowGroupsOf(blocks: readonly Pages[]): Iterable<readonly Pages[]> {
  let [first, rows, bytes] = [0, 0, 0];
  for (const [i, block] of blocks.entries()) {
    rows += block.rows;
    bytes += sum(block.pages, (page) => page.expandedSize);
    if (rows < GROUP_ROWS && bytes < GROUP_BYTES && i + 1 < blocks.length) continue;
    yield blocks.slice(first, i + 1);
    [first, rows, bytes] = [i + 1, 0, 0];
  }
}

function chunkOf(
  { element, path }: Leaf,
  pages: readonly Page[],
  offset: number,
  codec: CompressionCodec,
): ColumnChunk {
  const total = (of: (page: Page) => number) => BigInt(sum(pages, of));
  const bounds = pages.map((page) => page.bounds);
  return {
    file_offset: 0n,
    meta_data: {
      type: element.type as NonNullable<typeof element.type>,
      encodings: ["PLAIN", "RLE"],
      path_in_schema: path,
      codec,
      num_values: total((page) => page.entries),
      total_uncompressed_size: total((page) => page.expandedSize),
      total_compressed_size: total((page) => page.size),
      data_page_offset: BigInt(offset),
      statistics: { null_count: total((page) => page.nulls), ...rangeOf(element, bounds) },
    },
  };
}

export function parquetFormat(input: SinkInput<FileOptions>, compress: Compress): FileFormat<Pages> {
  const { schema, options } = input;
  const { elements, leaves } = fileSchemaOf(input);
  const plains = leaves.map((leaf) => plainOf(leaf, !!options.round));
  const codec = CODECS[compressionOf(options)];
  return {
    extension: ".parquet",

    spread(batch, rows, cuts) {
      const lanes: Lane[] = [];
      const refused: Refusal[] = [];
      const none = { bytes: new Uint8Array(0), cuts: new Int32Array(cuts.length) };
      const top = { rows: new Int32Array(rows.buffer), cuts, whole: isWhole(batch, cuts) };
      const reached = schema.flatMap((field, i) => [...leavesOf(field, batch.columns[i], top)]);
      for (const [leaf, [column, entries]] of reached.entries()) {
        let owners: Int32Array | undefined;
        const values = plains[leaf](column, entries, (entry, reason) => {
          owners ??= ownersOf(entries);
          refused.push({ row: rows[owners[entry]], reason });
        });
        const levels = [entries.repeated, entries.defined].map((bytes) =>
          bytes ? { bytes, cuts: entries.cuts } : none,
        );
        lanes.push(...levels, values);
      }
      return { lanes, refused };
    },

    pack(lanes, rows) {
      const out = new ByteWriter(sum(lanes, (lane) => lane.length + 16));
      const pages = leaves.map((leaf, i) =>
        appendPage(out, leaf, [lanes[3 * i], lanes[3 * i + 1], lanes[3 * i + 2]], rows, compress),
      );
      const bytes = new Uint8Array(out.getBuffer());
      release([out.buffer]);
      return { rows, bytes, pages };
    },

    assemble(blocks) {
      const parts: Uint8Array[] = [MAGIC];
      const groups: RowGroup[] = [];
      let offset = MAGIC.length;
      for (const group of rowGroupsOf(blocks)) {
        const starts = group.map(() => 0);
        const first = offset;
        const columns = leaves.map((leaf, i) => {
          const pages = group.map((block) => block.pages[i]);
          const chunk = chunkOf(leaf, pages, offset, codec);
          for (const [block, { size }] of pages.entries()) {
            parts.push(group[block].bytes.subarray(starts[block], starts[block] + size));
            starts[block] += size;
            offset += size;
          }
          return chunk;
        });
        groups.push({
          columns,
          num_rows: BigInt(sum(group, (block) => block.rows)),
          total_byte_size: BigInt(sum(group, (block) => sum(block.pages, (page) => page.expandedSize))),
          file_offset: BigInt(first),
          total_compressed_size: BigInt(offset - first),
        });
      }
      const footer = new ByteWriter();
      const file = { version: 1, created_by: "onceflow", schema: elements, row_groups: groups, metadata_length: 0 };
      writeMetadata(footer, { ...file, num_rows: BigInt(sum(blocks, (block) => block.rows)) });
      footer.appendBytes(MAGIC);
      parts.push(footer.getBytes());
      return parts;
    },
  };
}
