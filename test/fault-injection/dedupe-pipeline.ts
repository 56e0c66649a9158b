import { json, kafka, pipeline, postgres, t } from "onceflow";

const Order = t.record({ id: t.int64(), cents: t.int32(), note: t.string() });

/** The harness gives it its addresses. */
export default pipeline("orders", (p) => {
  p.from(kafka({ brokers: undefined, topic: "orders", format: json(Order) }))
    .dedupe("first-of-each", ["id"])
    .to(postgres(undefined).table("orders"));
});
