// New users: the people who opened an auction within the 10 seconds in which they signed up.
import { count, pipeline, t, tumbling } from "onceflow";
import { events, table } from "./site.ts";

const Person = t.record({ id: t.int64(), name: t.string() });
const Auction = t.record({ seller: t.int64() });

export default pipeline("q8", (p) => {
  const all = events(p, { person: Person.optional(), auction: Auction.optional() }).eventTime("at", { lateness: "4s" });
  const sellers = all
    .unnest("auction")
    .keyBy("seller")
    .window(tumbling("10s"))
    .aggregate("sellers", { auctions: count() })
    .drop("window_start", "window_end");

  all
    .select("person", "at")
    .unnest("person")
    .keyBy("id")
    .window(tumbling("10s"))
    .join("new-sellers", sellers.keyBy("seller"))
    .select("id", "name", "window_start")
    .to(table("new_sellers"));
});
