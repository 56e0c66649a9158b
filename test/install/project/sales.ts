import { count, file, folder, json, pipeline, sum, t, tumbling } from "onceflow";

export const Order = t.record({ id: t.int64(), sku: t.string(), qty: t.int32(), at: t.timestamp() });

export default pipeline("sales", (p) => {
  p.from(file({ path: "orders.jsonl", format: json(Order) }))
    .eventTime("at", { lateness: "5s" })
    .filter(["qty"], (o) => o.qty > 0)
    .keyBy("sku")
    .window(tumbling("1m"))
    .aggregate("per-minute", { orders: count(), units: sum("qty") })
    .drop("window_end")
    .to(folder("out").jsonl("per_minute"));
});
