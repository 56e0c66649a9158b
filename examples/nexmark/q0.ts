// Pass through: every bid, as it is.
import { pipeline, t } from "onceflow";
import { events, table } from "./site.ts";

const Bid = t.record({ auction: t.int64(), bidder: t.int64(), price: t.int64(), extra: t.string() });

export default pipeline("q0", (p) => {
  events(p, { bid: Bid.optional() }).unnest("bid").to(table("bids"));
});
