import { count, json, kafka, pipeline, postgres, sum, t, tumbling } from "onceflow";
import { stirring } from "./stir.js";

const { BROKER, TOPIC, DATABASE_URL, TABLE, WORK } = process.env;
const Order = t.record({ id: t.int64(), customer: t.int32(), sku: t.string(), qty: t.int32(), at: t.timestamp() });

const WORKS = {
  heavy: (orders) => orders.derive(["customer"], { score: t.int32() }, stirring()).select("id", "score"),
  rows: (orders) => orders.keyBy("id").dedupe("once"),
  combined: (orders) =>
    orders
      .eventTime("at")
      .keyBy("qty")
      .window(tumbling("1m"))
      .aggregate("sums", { orders: count(), ids: sum("id") }),
};

export default pipeline("sharded", (p) => {
  const orders = p.from(kafka({ brokers: [BROKER], topic: TOPIC, format: json(Order) }));
  WORKS[WORK](orders).to(postgres(DATABASE_URL).table(TABLE));
});
