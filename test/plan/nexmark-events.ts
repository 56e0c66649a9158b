import { event } from "../../bench/nexmark/events.ts";

/** The generator's events, slowed down so that a few thousand span several windows. Low prices make ties. */
export const events = Array.from({ length: 6000 }, (_, index) => {
  const { at, person, auction, bid } = event(index);
  const slowed = (time: number) => event(0).at + 70 * (time - event(0).at);
  return {
    at: slowed(at),
    person,
    auction: auction && { ...auction, expires: slowed(auction.expires) },
    bid: bid && { ...bid, price: bid.price % 1000, auction: bid.auction + 7 * (index % 2) },
  };
});
