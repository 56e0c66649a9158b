import type { Event } from "./events.ts";

/** A result's values in the order of its columns, with times in milliseconds. */
export type Row = readonly (number | string)[];

function groups<Item>(items: readonly Item[], keyOf: (item: Item) => number): [number, Item[]][] {
  const found = new Map<number, Item[]>();
  for (const item of items) {
    if (!found.has(keyOf(item))) found.set(keyOf(item), []);
    found.get(keyOf(item))?.push(item);
  }
  return [...found];
}

function greatest<Item>(items: readonly Item[], by: (item: Item) => number): Item[] {
  const most = items.reduce((most, item) => Math.max(most, by(item)), -Infinity);
  return items.filter((item) => by(item) === most);
}

const startOf = (at: number, size: number) => at - (at % size);

/** The queries' results, worked out plainly from all events at once. For q4 these are the last means. */
export function reference(events: readonly Event[]): Record<string, Row[]> {
  const people = events.flatMap(({ at, person }) => (person ? { ...person, at } : []));
  const auctions = events.flatMap(({ at, auction }) => (auction ? { ...auction, at } : []));
  const bids = events.flatMap(({ at, bid }) => (bid ? { ...bid, at } : []));
  const personOf = new Map(people.map((person) => [person.id, person]));
  const bidsOn = new Map(groups(bids, (bid) => bid.auction));
  const selling = new Set(auctions.map(({ seller, at }) => `${seller} ${startOf(at, 10_000)}`));
  const sold = auctions.flatMap(({ id, category, at, expires }) => {
    const valid = (bidsOn.get(id) ?? []).filter((bid) => bid.at >= at && bid.at <= expires);
    return valid.length > 0 ? { category, price: Math.max(...valid.map(({ price }) => price)) } : [];
  });
  const hops = bids.flatMap(({ auction, at }) =>
    [1, 2, 3, 4, 5].map((hop) => ({ auction, end: startOf(at, 2000) + 2000 * hop })),
  );
  return {
    q0: bids.map(({ auction, bidder, price, extra, at }) => [auction, bidder, price, extra, at]),
    q1: bids.map((bid) => [bid.auction, bid.bidder, Math.floor((bid.price * 908) / 1000), bid.extra, bid.at]),
    q2: bids.filter(({ auction }) => auction % 123 === 0).map(({ auction, price }) => [auction, price]),
    q3: auctions.flatMap(({ id, seller, category }) => {
      const person = personOf.get(seller);
      const local = person && ["OR", "ID", "CA"].includes(person.state);
      return local && category === 10 ? [[person.name, person.city, person.state, id]] : [];
    }),
    q4: groups(sold, ({ category }) => category).map(([category, sales]) => [
      category,
      sales.reduce((sum, { price }) => sum + price, 0) / sales.length,
    ]),
    q5: groups(hops, ({ end }) => end).flatMap(([end, inside]) =>
      greatest(
        groups(inside, ({ auction }) => auction),
        ([, its]) => its.length,
      ).map(([auction, its]) => [end, its.length, auction]),
    ),
    q7: groups(bids, ({ at }) => startOf(at, 10_000)).flatMap(([, inside]) =>
      greatest(inside, ({ price }) => price).map((bid) => [bid.price, bid.auction, bid.bidder, bid.at, bid.extra]),
    ),
    q8: people
      .map(({ id, name, at }) => [id, name, startOf(at, 10_000)])
      .filter(([id, , start]) => selling.has(`${id} ${start}`)),
  };
}
