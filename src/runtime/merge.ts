import type { Batch } from "../data/batch.ts";
import { concatBatches, takeRows } from "../data/select.ts";

/** A batch with origins, and the way by which it came. */
export interface Arrival {
  readonly input: number;
  readonly sender: number;
  readonly batch: Batch;
}

interface Lane {
  readonly input: number;
  next: number;
  end: number;
}

const MERGED_ROWS = 16_384;

/** Puts the rows of one turn back in source order: by origin, then input, then rank. Each sender's order is kept. */
export function mergeByOrigin(arrivals: readonly Arrival[]): Batch[] {
  const sorted = arrivals.toSorted((a, b) => a.input - b.input || a.sender - b.sender);
  const lanes: Lane[] = [];
  let total = 0;
  for (const [i, { input, sender, batch }] of sorted.entries()) {
    if (sorted[i - 1]?.input !== input || sorted[i - 1].sender !== sender)
      lanes.push({ input, next: total, end: total });
    total += batch.length;
    lanes[lanes.length - 1].end = total;
  }
  const batches = sorted.map(({ batch }) => batch);
  if (lanes.length < 2) return batches;

  const all = concatBatches(batches);
  const origins = all.origins as Uint32Array;
  const ranks = new Uint32Array(total);
  batches.reduce((at, batch) => {
    if (batch.ranks) ranks.set(batch.ranks.subarray(0, batch.length), at);
    return at + batch.length;
  }, 0);
  const order = new Uint32Array(total);
  for (let out = 0; out < total; out++) {
    let best: Lane | undefined;
    for (const lane of lanes) {
      if (lane.next === lane.end) continue;
      const lead = best ? origins[best.next] - origins[lane.next] : 1;
      if (lead > 0 || (lead === 0 && best?.input === lane.input && ranks[lane.next] < ranks[best.next])) best = lane;
    }
    order[out] = (best as Lane).next++;
  }
  return Array.from({ length: Math.ceil(total / MERGED_ROWS) }, (_, i) =>
    takeRows(all, order.subarray(i * MERGED_ROWS, (i + 1) * MERGED_ROWS)),
  );
}
