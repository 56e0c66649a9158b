import { file, folder, json, pipeline, t } from "onceflow";

const Order = t.record({ id: t.int64(), sku: t.string(), cents: t.int32() });

/** With no database, so the state folder leads. */
export default pipeline("lake", (p) => {
  const orders = p.from(file({ path: "orders.jsonl", format: json(Order) }));
  orders.to(folder("lake").parquet("orders", { partitionBy: ["sku"] }));
  orders.to(folder("lake").jsonl("lines", { compression: "gzip" }));
});
