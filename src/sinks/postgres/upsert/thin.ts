import { allocate } from "../../../data/buffers.ts";
import { DELETE } from "../../../data/change.ts";
import { viewOf } from "../../sql/conversion.ts";
import { type Chunk, COUNT_BYTES, FLAGS_PER_MASK, ORDINAL_BYTES } from "../encoder/recipe.ts";
import type { Numbered } from "../staging.ts";

/** What a field of a change must have in common with that of its key's next change, for the first to be dropped. */
export const [FREE, NULLNESS, SAME, KEY, RISING] = [0, 1, 2, 3, 4];

/** How to find the encoded changes that the next change of their key makes needless. */
export interface Thinning {
  /** For each field of a row. One that is `RISING` is a signed integer. */
  readonly roles: readonly number[];
  /** The first field is the kind of change. */
  readonly changing: boolean;
  /** No longer row is dropped. */
  readonly longest: number;
}

/** In rows. Where two keys share a slot, fewer changes are dropped. */
const MOST_SLOTS = 2 ** 19;

function hashOf(view: DataView, at: number, roles: Uint8Array, fields: number): number {
  let hash = 0;
  for (let field = 0; field < fields; field++) {
    const end = at + 4 + Math.max(0, view.getInt32(at));
    if (roles[field] === KEY) for (at += 4; at < end; at++) hash = Math.imul(hash ^ view.getUint8(at), 0x01000193) + 1;
    at = end;
  }
  return Math.imul(hash ^ (hash >>> 15), 0x85ebca6b) >>> 8;
}

function supersedes(next: DataView, at: number, old: DataView, from: number, roles: Uint8Array): boolean {
  for (let field = 0; field < roles.length; field++) {
    const role = roles[field];
    const size = next.getInt32(at);
    const oldSize = old.getInt32(from);
    at += 4;
    from += 4;
    if (role === NULLNESS && size < 0 !== oldSize < 0) return false;
    if (role >= SAME) {
      if (size !== oldSize) return false;
      let i = 0;
      while (i < size && next.getUint8(at + i) === old.getUint8(from + i)) i++;
      const sign = i === 0 ? 0x80 : 0;
      if (i < size && (role !== RISING || (next.getUint8(at + i) ^ sign) < (old.getUint8(from + i) ^ sign)))
        return false;
    }
    if (size > 0) at += size;
    if (oldSize > 0) from += oldSize;
  }
  return true;
}

/** For each chunk a flag for each row that is needless, and how many those are in all. */
export function findNeedless(chunks: readonly Numbered[], { roles: all, longest }: Thinning) {
  const roles = Uint8Array.from(all.slice(0, all.findLastIndex((role) => role !== FREE) + 1));
  const keyed = roles.lastIndexOf(KEY) + 1;
  const views = chunks.map(({ chunk }) => viewOf(chunk.bytes));
  const starts = chunks.map(({ chunk }) => chunk.offsets);
  const flags = starts.map((offsets) => new Uint8Array(offsets.length - 1));
  const rows = flags.reduce((sum, { length }) => sum + length, 0);
  const size = Math.min(MOST_SLOTS, 2 ** Math.ceil(Math.log2(4 * rows)));
  /** The chunk, counted from 1, and the row of the last change that fell in each. */
  const slots = new Int32Array(2 * size);
  let count = 0;
  for (let index = 0; index < chunks.length; index++) {
    const view = views[index];
    const offsets = starts[index];
    for (let row = 0; row < offsets.length - 1; row++) {
      const at = offsets[row] + COUNT_BYTES;
      const slot = 2 * (hashOf(view, at, roles, keyed) & (size - 1));
      const oldIndex = slots[slot] - 1;
      const oldRow = slots[slot + 1];
      slots[slot] = index + 1;
      slots[slot + 1] = row;
      if (oldIndex < 0) continue;
      const from = starts[oldIndex][oldRow];
      if (starts[oldIndex][oldRow + 1] - from > longest) continue;
      if (!supersedes(view, at, views[oldIndex], from + COUNT_BYTES, roles)) continue;
      flags[oldIndex][oldRow] = 1;
      count++;
    }
  }
  return { flags, count, rows };
}

/** A copy of the rows that are not flagged, each with its ordinal as a first field. */
export function withoutNeedless({ chunk, first }: Numbered, flags: Uint8Array, { changing }: Thinning): Chunk {
  const source = viewOf(chunk.bytes);
  const kept: number[] = [];
  for (let row = flags.indexOf(0); row >= 0; row = flags.indexOf(0, row + 1)) kept.push(row);
  const offsets = new Uint32Array(kept.length + 1);
  kept.forEach((row, i) => {
    offsets[i + 1] = offsets[i] + chunk.offsets[row + 1] - chunk.offsets[row] + ORDINAL_BYTES;
  });
  const bytes = allocate(offsets[kept.length]);
  const view = viewOf(bytes);
  const absent = chunk.absent.map(() => 0);
  const someAbsent = chunk.absent.flatMap((count, flag) => (count > 0 ? flag : []));
  let deletes = 0;
  kept.forEach((row, i) => {
    const from = chunk.offsets[row] + COUNT_BYTES;
    const leading = (field: number) => source.getInt32(from + 8 * field + 4);
    view.setInt16(offsets[i], source.getInt16(0) + 1);
    view.setInt32(offsets[i] + COUNT_BYTES, 4);
    view.setInt32(offsets[i] + COUNT_BYTES + 4, first + row);
    bytes.set(chunk.bytes.subarray(from, chunk.offsets[row + 1]), offsets[i] + COUNT_BYTES + ORDINAL_BYTES);
    if (changing && leading(0) === DELETE) deletes++;
    for (const flag of someAbsent)
      absent[flag] += (leading(Number(changing) + Math.floor(flag / FLAGS_PER_MASK)) >> (flag % FLAGS_PER_MASK)) & 1;
  });
  return { bytes, offsets, absent, deletes, truncates: 0 };
}
