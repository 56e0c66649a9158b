import { count, json, kafka, pipeline, postgres, sum, t, tumbling } from "onceflow";

const { BROKER, TOPIC, TARGET } = process.env;
const Order = t.record({ id: t.int64(), user: t.string(), sku: t.string(), qty: t.int32(), at: t.timestamp() });

export default pipeline("fleet", (p) => {
  const db = postgres(TARGET);
  const orders = p
    .from(kafka({ brokers: [BROKER], topic: TOPIC, format: json(Order) }))
    .eventTime("at", { lateness: "5s" });
  orders
    .keyBy("sku")
    .window(tumbling("2s"))
    .aggregate("per-sku", { orders: count(), ids: sum("id") })
    .to(db.table("per_sku"));
  orders.to(db.table("latest", { mode: "upsert", key: ["user"] }));
});
