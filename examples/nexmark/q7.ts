// Highest bid: the bids with the highest price of each 10 seconds.
import { maxRows, pipeline, t, tumbling } from "onceflow";
import { events, table } from "./site.ts";

const Bid = t.record({ auction: t.int64(), bidder: t.int64(), price: t.int64(), extra: t.string() });

export default pipeline("q7", (p) => {
  events(p, { bid: Bid.optional() })
    .eventTime("at", { lateness: "4s" })
    .unnest("bid")
    .keyBy()
    .window(tumbling("10s"))
    .aggregate("highest-bid", { highest: maxRows("price", { keep: ["auction", "bidder", "at", "extra"] }) })
    .explode("highest")
    .to(table("highest_bids"));
});
