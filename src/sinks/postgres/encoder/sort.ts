import { viewOf } from "../../../data/buffers.ts";
import { pickRows } from "./pick.ts";
import { COUNT_BYTES, type Numbered } from "./recipe.ts";

/*
 * An index takes keys that rise much faster than the same keys as they come from several partitions, and packs its
 * pages full. Nothing but speed depends on the order, so it need not be exact.
 */

/** Where a row has its key, whose first bytes are compared as a big-endian integer. */
export interface Sorting {
  readonly field: number;
  readonly signed: boolean;
}

function keyAt(view: DataView, at: number, { field, signed }: Sorting): number {
  for (let skipped = 0; skipped < field; skipped++) at += 4 + Math.max(0, view.getInt32(at));
  const size = view.getInt32(at);
  if (size < 4) return 0;
  const high = signed ? view.getInt32(at + 4) : view.getUint32(at + 4);
  return size < 8 ? high : high * 2 ** 32 + view.getUint32(at + 8);
}

/** The chunks' rows as one chunk, by rising key and with no ordinals of their own. Undefined if the keys rise already. */
export function sortRows(chunks: readonly Numbered[], sorting: Sorting): Numbered | undefined {
  const count = chunks.reduce((sum, { chunk }) => sum + chunk.offsets.length - 1, 0);
  const keys = new Float64Array(count);
  const owners = new Uint32Array(count);
  const firsts = new Uint32Array(chunks.length + 1);
  chunks.forEach(({ chunk: { bytes, offsets } }, index) => {
    const view = viewOf(bytes);
    const first = firsts[index];
    for (let row = 0; row < offsets.length - 1; row++)
      keys[first + row] = keyAt(view, offsets[row] + COUNT_BYTES, sorting);
    firsts[index + 1] = first + offsets.length - 1;
    owners.fill(index, first, firsts[index + 1]);
  });
  const rows = orderOf(keys);
  if (!rows) return undefined;
  const from = new Uint32Array(count);
  for (let i = 0; i < count; i++) {
    from[i] = owners[rows[i]];
    rows[i] -= firsts[from[i]];
  }
  const picked = pickRows(
    chunks.map(({ chunk }) => chunk),
    from,
    rows,
  );
  return { ...chunks[0], chunk: { ...chunks[0].chunk, ...picked } };
}

const DIGIT_BITS = 11;
const DIGITS = 2;

/** The places of the keys in rising order, by a radix sort on where each lies between the least and the greatest. */
function orderOf(keys: Float64Array): Uint32Array | undefined {
  const count = keys.length;
  let least = Infinity;
  let most = -Infinity;
  let rising = true;
  for (let i = 0; i < count; i++) {
    if (keys[i] < least) least = keys[i];
    if (keys[i] >= most) most = keys[i];
    else rising = false;
  }
  if (rising) return undefined;
  const scale = (2 ** (DIGITS * DIGIT_BITS) - 1) / (most - least);
  const ranks = new Uint32Array(count);
  let order = new Uint32Array(count);
  for (let i = 0; i < count; i++) {
    ranks[i] = (keys[i] - least) * scale;
    order[i] = i;
  }
  for (let digit = 0; digit < DIGITS; digit++) order = byDigit(order, ranks, digit * DIGIT_BITS);
  return order;
}

function byDigit(order: Uint32Array, ranks: Uint32Array, shift: number): Uint32Array<ArrayBuffer> {
  const mask = 2 ** DIGIT_BITS - 1;
  const starts = new Uint32Array(mask + 2);
  const sorted = new Uint32Array(order.length);
  for (let i = 0; i < order.length; i++) starts[((ranks[i] >>> shift) & mask) + 1]++;
  for (let value = 0; value < mask; value++) starts[value + 1] += starts[value];
  for (let i = 0; i < order.length; i++) sorted[starts[(ranks[order[i]] >>> shift) & mask]++] = order[i];
  return sorted;
}
