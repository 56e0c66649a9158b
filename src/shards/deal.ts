import { shardsUpTo } from "./layout.ts";

export interface Hand {
  readonly member: string;
  /** The shards that it runs now. */
  readonly held: readonly number[];
}

/**
 * Deals shards evenly, and moves as few as that allows. A shard that must move is dealt to nobody in this round: its
 * holder takes a last checkpoint, lets go and asks for another round.
 */
export function deal(count: number, hands: readonly Hand[]): Map<string, number[]> {
  const free = new Set(shardsUpTo(count));
  const holders = hands
    .toSorted((a, b) => (a.member < b.member ? -1 : 1))
    .map(({ member, held }) => ({ member, held: held.filter((shard) => free.delete(shard)) }))
    .sort((a, b) => b.held.length - a.held.length);
  const spare = [...free];
  return new Map(
    holders.map(({ member, held }, rank) => {
      const share = Math.floor(count / holders.length) + (rank < count % holders.length ? 1 : 0);
      const kept = held.slice(0, share);
      return [member, [...kept, ...spare.splice(0, share - kept.length)].sort((a, b) => a - b)];
    }),
  );
}
