/** How many reasons a summary gives. */
export const COMMONEST = 5;

/** How often each key occurs, added to any `counts` so far. */
export function tally<Key>(keys: Iterable<Key>, counts = new Map<Key, number>()): Map<Key, number> {
  for (const key of keys) counts.set(key, (counts.get(key) ?? 0) + 1);
  return counts;
}

/** The commonest of the counted reasons, commonest first. Of equals, the one that was counted first leads. */
export function commonest(counts: ReadonlyMap<string, number>): { reason: string; count: number }[] {
  const ranked = [...counts].sort((a, b) => b[1] - a[1]).slice(0, COMMONEST);
  return ranked.map(([reason, count]) => ({ reason, count }));
}

export function reasonsOf(refusals: readonly { readonly reason: string }[]): ReturnType<typeof commonest> {
  return commonest(tally(refusals.map(({ reason }) => reason)));
}

/** The items that share a key, in their order. Node 20 has no `Map.groupBy`. */
export function groupBy<T>(items: Iterable<T>, keyOf: (item: T) => unknown): T[][] {
  const groups = new Map<unknown, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)?.push(item);
  }
  return [...groups.values()];
}
