import type { Batch } from "../../data/batch.ts";
import { release } from "../../data/buffers.ts";
import type { Encoded, SinkInput } from "../sink.ts";
import { type Block, fillsBlock, formatOf, type Lane } from "./format.ts";
import { layoutOf } from "./layout.ts";
import type { FileOptions } from "./options.ts";
import { type Group, partitioner } from "./partitions.ts";

export interface Recipe {
  /** The disk takes `a` and `A` for one name. */
  readonly foldsCase: boolean;
}

/** A batch, by folder. Rows that fill a block are packed. The others are left loose, to be packed with later ones. */
export interface Chunk {
  readonly packed: readonly { readonly path: string; readonly block: Block }[];
  /** The rows of entry i lie between the cuts i and i + 1 of each lane. */
  readonly loose: readonly { readonly path: string; readonly rows: number }[];
  readonly lanes: readonly Lane[];
}

/** About what the main thread needs to remember a folder's share of a batch, beside its path. */
const ENTRY_BYTES = 256;

export const stretchOf = ({ bytes, cuts }: Lane, entry: number) => bytes.subarray(cuts[entry], cuts[entry + 1]);

export const sizeOf = (lanes: readonly Lane[], entry: number) =>
  lanes.reduce((sum, { cuts }) => sum + cuts[entry + 1] - cuts[entry], 0);

export async function encoderOf(
  input: SinkInput<FileOptions>,
  { foldsCase }: Recipe,
): Promise<(batch: Batch) => Encoded<Chunk>> {
  const { levels, stored } = layoutOf(input);
  const format = await formatOf(input, stored);
  const partition = partitioner(input.schema, levels, input.options, foldsCase);

  function spread({ length, columns }: Batch, groups: readonly Group[]) {
    const cuts = new Int32Array(groups.length + 1);
    for (const [i, group] of groups.entries()) cuts[i + 1] = cuts[i] + group.rows.length;
    const rows = new Uint32Array(cuts[groups.length]);
    for (const [i, group] of groups.entries()) rows.set(group.rows, cuts[i]);
    return format.spread({ length, columns: stored.map((column) => columns[column]) }, rows, cuts);
  }

  if (stored.length === 0) return refuseAll;
  return (batch) => {
    let { groups, refused } = partition(batch);
    // The largest come first, so the loose ones are the end of each lane.
    groups.sort((a, b) => b.rows.length - a.rows.length);
    let { lanes, refused: unfit } = spread(batch, groups);
    if (unfit.length > 0) {
      const reasons = new Map(unfit.toReversed().map((refusal) => [refusal.row, refusal]));
      refused = [...refused, ...reasons.values()];
      groups = groups.map(({ path, rows }) => ({ path, rows: rows.filter((row) => !reasons.has(row)) }));
      lanes = spread(batch, groups).lanes;
    }
    let full = 0;
    while (full < groups.length && fillsBlock(groups[full].rows.length, sizeOf(lanes, full))) full++;
    const packed = groups.slice(0, full).map(({ path, rows }, entry) => {
      const stretches = lanes.map((lane) => stretchOf(lane, entry));
      return { path, block: format.pack(stretches, rows.length) };
    });
    const loose = groups.slice(full).map(({ path, rows }) => ({ path, rows: rows.length }));
    const tails = loose.length > 0 ? tailsOf(lanes, full) : [];
    const buffers = [...packed.map(({ block }) => block), ...tails.slice(0, 1)].map(bufferOf);
    release([...new Set(lanes.map(bufferOf))].filter((buffer) => !buffers.includes(buffer)));
    return {
      chunk: { packed, loose, lanes: tails },
      buffers,
      refused: refused.sort((a, b) => a.row - b.row),
      overhead: groups.reduce((sum, { path }) => sum + ENTRY_BYTES + path.length, 0),
    };
  };
}

function refuseAll({ length }: Batch): Encoded<Chunk> {
  const refused = Array.from({ length }, (_, row) => ({ row, reason: "The row has no fields to write to a file." }));
  return { chunk: { packed: [], loose: [], lanes: [] }, buffers: [], refused };
}

const bufferOf = ({ bytes }: Block | Lane) => bytes.buffer as ArrayBuffer;

/** Copies each lane from a cut on, all into one buffer. */
function tailsOf(lanes: readonly Lane[], first: number): Lane[] {
  const count = lanes[0].cuts.length - first;
  let at = 4 * count * lanes.length;
  const buffer = new ArrayBuffer(lanes.reduce((sum, { cuts }) => sum + cuts[first + count - 1] - cuts[first], at));
  return lanes.map((lane, i) => {
    const start = lane.cuts[first];
    const cuts = new Int32Array(buffer, 4 * count * i, count);
    for (let cut = 0; cut < count; cut++) cuts[cut] = lane.cuts[first + cut] - start;
    const bytes = new Uint8Array(buffer, at, cuts[count - 1]);
    bytes.set(lane.bytes.subarray(start, start + bytes.length));
    at += bytes.length;
    return { bytes, cuts };
  });
}
