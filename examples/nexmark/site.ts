// Nexmark is an auction site: people sign up, open auctions and bid, and all of it goes into one topic.
//   npx jiti bench/nexmark/print.ts 1000000 | kcat -b localhost:9092 -P -t nexmark
//   DATABASE_URL=postgres://… onceflow run examples/nexmark/q5.ts --until-end --drain
import { json, kafka, postgres, type Shape, type Sources, t } from "onceflow";

const { KAFKA_BROKERS = "localhost:9092", NEXMARK_TOPIC = "nexmark", NEXMARK_GROUP } = process.env;

/**
 * The site's events, with only the fields that a query declares. Each has its time, in milliseconds, and one of the
 * records `person`, `auction` and `bid`.
 */
export function events<Kinds extends Shape>(p: Sources, kinds: Kinds) {
  const format = json(t.record({ ...kinds, at: t.timestamp() }), { epochUnit: "ms" });
  return p.from(kafka({ brokers: KAFKA_BROKERS.split(","), topic: NEXMARK_TOPIC, group: NEXMARK_GROUP, format }));
}

export function table(name: string) {
  return postgres(process.env.DATABASE_URL).table(name);
}
