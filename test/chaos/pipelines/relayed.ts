import { json, kafka, kafkaSink, pipeline, t } from "onceflow";

const Order = t.record({ id: t.int64(), sku: t.string(), cents: t.int32() });

/** A topic into two others, with no database. */
export default pipeline("relayed", (p) => {
  const out = kafkaSink({ brokers: undefined });
  const orders = p.from(kafka({ brokers: undefined, topic: "orders", format: json(Order) }));
  orders.to(out.topic("all", { compression: "lz4" }));
  orders.filter(["id"], ({ id }) => id % 3n === 0n).to(out.topic("some", { key: "sku", value: "id" }));
});
