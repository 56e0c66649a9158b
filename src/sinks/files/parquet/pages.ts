import { ByteWriter } from "hyparquet-writer/src/bytewriter.js";
import { writePageHeader } from "hyparquet-writer/src/datapage.js";
import { writeRleBitPackedHybrid } from "hyparquet-writer/src/encoding.js";
import type { Compress } from "../format.ts";
import { boundsOf } from "./bounds.ts";
import type { Leaf } from "./schema.ts";

/** What the footer needs to know of a page. */
export interface Page {
  readonly size: number;
  readonly expandedSize: number;
  readonly entries: number;
  readonly nulls: number;
  readonly bounds: string | undefined;
}

/** A leaf's lanes. Those of levels that it does not have are empty. */
export type Stretches = readonly [repeated: Uint8Array, defined: Uint8Array, values: Uint8Array];

const body = new ByteWriter();
const KEPT_BYTES = 8 * 1024 * 1024;

/** Gives the number of levels below the highest. Mostly there is none, which one native comparison shows. */
function appendLevels(writer: ByteWriter, levels: Uint8Array, highest: number): number {
  if (highest === 0) return 0;
  const at = writer.index;
  writer.appendUint32(0);
  let lower = 0;
  if (levels[0] === highest && Buffer.compare(levels.subarray(1), levels.subarray(0, -1)) === 0) {
    writer.appendVarInt(2 * levels.length);
    writer.appendUint8(highest);
  } else {
    writeRleBitPackedHybrid(writer, levels, 32 - Math.clz32(highest));
    for (let i = 0; i < levels.length; i++) if (levels[i] < highest) lower++;
  }
  writer.view.setUint32(at, writer.index - at - 4, true);
  return lower;
}

function bitsOf(booleans: Uint8Array): Uint8Array {
  const bits = new Uint8Array(Math.ceil(booleans.length / 8));
  for (let i = 0; i < booleans.length; i++) bits[i >> 3] |= Math.min(booleans[i], 1) << (i & 7);
  return bits;
}

/** Appends a data page of the first version, which every reader knows. */
export function appendPage(out: ByteWriter, leaf: Leaf, lanes: Stretches, rows: number, compress: Compress): Page {
  const [repeated, defined, values] = lanes;
  const writer = values.length + 2 * defined.length > KEPT_BYTES ? new ByteWriter() : body;
  writer.index = 0;
  appendLevels(writer, repeated, leaf.repeated);
  const nulls = appendLevels(writer, defined, leaf.defined);
  writer.appendBytes(leaf.element.type === "BOOLEAN" ? bitsOf(values) : values);
  const packed = compress(writer.getBytes());

  const start = out.index;
  const entries = leaf.defined > 0 ? defined.length : rows;
  writePageHeader(out, {
    type: "DATA_PAGE",
    uncompressed_page_size: writer.index,
    compressed_page_size: packed.length,
    data_page_header: {
      num_values: entries,
      encoding: "PLAIN",
      definition_level_encoding: "RLE",
      repetition_level_encoding: "RLE",
    },
  });
  const expandedSize = out.index - start + writer.index;
  out.appendBytes(packed);
  return { size: out.index - start, expandedSize, entries, nulls, bounds: boundsOf(leaf.element, values) };
}
