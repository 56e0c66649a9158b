import { json, kafka, kafkaSink, pipeline, t } from "onceflow";

const Order = t.record({ id: t.int64(), sku: t.string() });

/** Its one sink follows, so the ledger is in the state folder or in a named database. */
export default pipeline("relay", (p) => {
  p.from(kafka({ brokers: undefined, topic: "orders", format: json(Order) }))
    .dedupe("once", ["id"])
    .to(kafkaSink({ brokers: undefined }).topic("copies", { key: "id" }));
});
