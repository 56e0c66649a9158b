import { allocate } from "../../data/buffers.ts";
import { batchJson } from "../../data/render.ts";
import { takeRows } from "../../data/select.ts";
import type { Schema } from "../../data/types.ts";
import { type Compress, type FileFormat, isWhole } from "./format.ts";
import { type Compression, compressionOf, type FileOptions } from "./options.ts";

const SUFFIXES: Partial<Record<Compression, string>> = { gzip: ".gz", zstd: ".zst" };

/** Both compressions allow a file to be several streams in a row. */
export function jsonlFormat(schema: Schema, options: FileOptions, compress: Compress): FileFormat {
  const render = batchJson(schema, { lines: true });
  return {
    extension: `.jsonl${SUFFIXES[compressionOf(options)] ?? ""}`,
    spread(batch, rows, cuts) {
      const { bytes, offsets } = render(isWhole(batch, cuts) ? batch : takeRows(batch, rows));
      return { lanes: [{ bytes, cuts: cuts.map((cut) => offsets[cut]) }], refused: [] };
    },
    pack([lines], rows) {
      const packed = compress(lines);
      if (packed.length === packed.buffer.byteLength) return { rows, bytes: packed };
      const bytes = allocate(packed.length);
      bytes.set(packed);
      return { rows, bytes };
    },
    assemble: (blocks) => blocks.map(({ bytes }) => bytes),
  };
}
