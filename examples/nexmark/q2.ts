// Selection: the bids on a few auctions.
import { pipeline, t } from "onceflow";
import { events, table } from "./site.ts";

const Bid = t.record({ auction: t.int64(), price: t.int64() });

export default pipeline("q2", (p) => {
  events(p, { bid: Bid.optional() })
    .unnest("bid")
    .filter(["auction"], (bid) => bid.auction % 123n === 0n)
    .select("auction", "price")
    .to(table("watched_bids"));
});
