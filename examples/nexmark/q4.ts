// Average price for a category: the mean of the winning bids so far, each time that an auction closes.
import { avg, pipeline, t, valueState } from "onceflow";
import { events, table } from "./site.ts";

const Auction = t.record({ id: t.int64(), category: t.int32(), expires: t.timestamp() });
const Bid = t.record({ auction: t.int64(), price: t.int64() });

export default pipeline("q4", (p) => {
  const all = events(p, { auction: Auction.optional(), bid: Bid.optional() }).eventTime("at", { lateness: "4s" });
  const auctions = all.select("auction", "at").unnest("auction").rename({ at: "opened" });

  all
    .select("bid", "at")
    .unnest("bid")
    .keyBy("auction")
    // Both sides have event time, so a bid finds its auction only if that had opened by then.
    .joinTable("bid-on", auctions.keyBy("id"))
    .filter(["at", "expires"], (bid) => bid.at <= bid.expires)
    .keyBy("auction", "category")
    .process("winning-bid", {
      reads: ["price", "expires"],
      writes: { final: t.int64() },
      state: { highest: valueState(t.int64()) },
      onRow({ price, expires }, { state, setTimer }) {
        const highest = state.highest.get();
        if (highest === undefined) setTimer(expires + 1n);
        if (highest === undefined || price > highest) state.highest.set(price);
      },
      onTimer({ state, emit }) {
        emit({ final: state.highest.get() as bigint });
        state.highest.clear();
      },
    })
    .keyBy("category")
    .aggregate("mean-price", { mean: avg("final", { as: "float64" }) })
    .to(table("category_prices"));
});
