// Currency conversion: every bid, with its price turned from dollar cents into euro cents.
import { pipeline, t } from "onceflow";
import { events, table } from "./site.ts";

const Bid = t.record({ auction: t.int64(), bidder: t.int64(), price: t.int64(), extra: t.string() });

export default pipeline("q1", (p) => {
  events(p, { bid: Bid.optional() })
    .unnest("bid")
    .derive(["price"], { price: t.int64() }, (bid) => ({ price: (bid.price * 908n) / 1000n }))
    .to(table("bids_in_euros"));
});
