// Loads orders from Kafka, and sums them by the minute. Both tables commit in one transaction.
//   kcat -b localhost:9092 -P -t orders -l examples/data/orders.jsonl
//   DATABASE_URL=postgres://… onceflow run examples/sales.ts
import { count, json, kafka, pipeline, postgres, sum, t, tumbling } from "onceflow";

const { KAFKA_BROKERS = "localhost:9092", ORDERS_TOPIC = "orders" } = process.env;

const Order = t.record({ id: t.int64(), sku: t.string(), qty: t.int32(), at: t.timestamp() });

export default pipeline("sales", (p) => {
  const db = postgres(process.env.DATABASE_URL);
  const orders = p
    .from(kafka({ brokers: KAFKA_BROKERS.split(","), topic: ORDERS_TOPIC, format: json(Order) }))
    .eventTime("at", { lateness: "5s" })
    .filter(["qty"], (o) => o.qty > 0)
    .derive(["qty"], { bulk: t.bool() }, (o) => ({ bulk: o.qty >= 10 }));

  orders.to(db.table("orders"));
  orders
    .keyBy("sku")
    .window(tumbling("1m"))
    .aggregate("per-minute", { orders: count(), units: sum("qty") })
    .to(db.table("sales_per_minute"));
});
