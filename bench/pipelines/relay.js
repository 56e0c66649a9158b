import { json, kafka, kafkaSink, pipeline, t } from "onceflow";

// The price and the time pass through as JSON.parse and JSON.stringify would leave them.
const Order = t.record({
  id: t.int64(),
  customer: t.int32(),
  sku: t.string(),
  qty: t.int32(),
  price: t.decimal(),
  paid: t.bool(),
  at: t.string(),
});

export default pipeline("relay", (p, { BROKERS, SOURCE, TARGET } = process.env) => {
  const brokers = BROKERS.split(",");
  p.from(kafka({ brokers, topic: SOURCE, format: json(Order) }))
    .filter(["qty"], (order) => order.qty >= 2)
    .derive(["qty"], { bulk: t.bool() }, (order) => ({ bulk: order.qty >= 10 }))
    .to(kafkaSink({ brokers }).topic(TARGET, { key: "sku" }));
});
