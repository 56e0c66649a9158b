import { count, duckdb, file, json, pipeline, t } from "onceflow";

const Order = t.record({ id: t.int64(), sku: t.string(), cents: t.int32() });

export default pipeline("embedded", (p) => {
  const db = duckdb("orders.duckdb");
  const orders = p
    .from(file({ path: "orders/*.jsonl", format: json(Order) }))
    .keyBy("id")
    .dedupe("once");
  orders.to(db.table("orders"));
  orders
    .keyBy("sku")
    .aggregate("per-sku", { orders: count() })
    .to(db.table("skus", { mode: "upsert", key: ["sku"] }));
});
