// Hot items: every 2 seconds, the auctions that had the most bids in the last 10.
import { count, maxRows, pipeline, sliding, t, tumbling } from "onceflow";
import { events, table } from "./site.ts";

const Bid = t.record({ auction: t.int64() });

export default pipeline("q5", (p) => {
  events(p, { bid: Bid.optional() })
    .eventTime("at", { lateness: "4s" })
    .unnest("bid")
    .keyBy("auction")
    .window(sliding("10s", "2s"))
    .aggregate("bids-per-auction", { bids: count() })
    // A window's results have the time of its last instant, so those that end together meet in the next window.
    .keyBy()
    .window(tumbling("2s"))
    .aggregate("most-bids", { hottest: maxRows("bids", { keep: ["auction"] }) })
    .explode("hottest", { keep: ["window_end"] })
    .to(table("hot_items"));
});
