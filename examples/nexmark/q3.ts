// Local item suggestion: who in Oregon, Idaho or California sells in category 10?
import { pipeline, t } from "onceflow";
import { events, table } from "./site.ts";

const Person = t.record({ id: t.int64(), name: t.string(), city: t.string(), state: t.string() });
const Auction = t.record({ id: t.int64(), seller: t.int64(), category: t.int32() });

export default pipeline("q3", (p) => {
  const all = events(p, { person: Person.optional(), auction: Auction.optional() }).eventTime("at", { lateness: "4s" });
  const locals = all
    .select("person", "at")
    .unnest("person")
    .filter(["state"], ({ state }) => state === "OR" || state === "ID" || state === "CA")
    .rename({ at: "joined" });

  all
    .select("auction", "at")
    .unnest("auction")
    .filter(["category"], (auction) => auction.category === 10)
    .keyBy("seller")
    // Either side may come first. The bounds say how long each is remembered.
    .join("sold-by", locals.keyBy("id"), { before: "3650d", after: "3650d" })
    .select("name", "city", "state", "id")
    .to(table("local_items"));
});
