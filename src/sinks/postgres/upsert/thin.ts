import { viewOf } from "../../../data/buffers.ts";
import { DELETE } from "../../../data/change.ts";
import { pickRows } from "../encoder/pick.ts";
import { COUNT_BYTES, FLAGS_PER_MASK, type Numbered } from "../encoder/recipe.ts";
import { findNeedless, type Thinning } from "./needless.ts";

function without(numbered: Numbered, flags: Uint8Array, changing: boolean): Numbered[] {
  const { chunk, first, places } = numbered;
  const kept = unflagged(flags);
  if (kept.length === 0) return [];
  const { bytes, offsets } = pickRows([chunk], new Uint32Array(kept.length), kept);
  const view = viewOf(bytes);
  const leading = (row: number, field: number) => view.getInt32(offsets[row] + COUNT_BYTES + 8 * field + 4);
  const count = (test: (row: number) => boolean) => kept.reduce((sum, _, row) => sum + Number(test(row)), 0);
  const absent = chunk.absent.map((before, flag) => {
    const mask = Number(changing) + Math.floor(flag / FLAGS_PER_MASK);
    return before && count((row) => ((leading(row, mask) >> (flag % FLAGS_PER_MASK)) & 1) === 1);
  });
  const deletes = chunk.deletes && count((row) => leading(row, 0) === DELETE);
  return [
    {
      chunk: { ...chunk, bytes, offsets, absent, deletes },
      first,
      places: places ? kept.map((row) => places[row]) : kept,
    },
  ];
}

function unflagged(flags: Uint8Array): Uint32Array {
  const rows: number[] = [];
  for (let row = flags.indexOf(0); row >= 0; row = flags.indexOf(0, row + 1)) rows.push(row);
  return Uint32Array.from(rows);
}

/** Copies of the changes that are not needless, which keep their ordinals. */
export function thin(chunks: readonly Numbered[], thinning: Thinning): Numbered[] {
  const { flags } = findNeedless(chunks, thinning);
  return chunks.flatMap((numbered, i) => without(numbered, flags[i], thinning.changing));
}
