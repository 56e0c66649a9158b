import type { Chunk, Numbered } from "./encoder/recipe.ts";

/** What a shadow's `Staged` says of its rows. */
export type Counts = { [Name in "rows" | "deletes" | "truncates"]: number } & { readonly absent: number[] };

export function countIn(counts: Counts, chunk: Chunk): void {
  counts.rows += chunk.offsets.length - 1 - chunk.deletes - chunk.truncates;
  counts.deletes += chunk.deletes;
  counts.truncates += chunk.truncates;
  chunk.absent.forEach((count, flag) => {
    counts.absent[flag] = (counts.absent[flag] ?? 0) + count;
  });
}

export function countsOf(chunks: readonly Numbered[]): Counts {
  const counts: Counts = { rows: 0, deletes: 0, truncates: 0, absent: [] };
  for (const { chunk } of chunks) countIn(counts, chunk);
  return counts;
}
