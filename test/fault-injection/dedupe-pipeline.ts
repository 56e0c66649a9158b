import { json, kafka, pipeline, postgres, t } from "onceflow";

const { BROKER = "", TOPIC = "", TARGET } = process.env;
const Order = t.record({ id: t.int64(), cents: t.int32(), note: t.string() });

export default pipeline("orders", (p) => {
  p.from(kafka({ brokers: [BROKER], topic: TOPIC, group: TOPIC, format: json(Order) }))
    .dedupe("first-of-each", ["id"])
    .to(postgres(TARGET).table("orders"));
});
