import { json, kafka, pipeline, postgres, t } from "onceflow";

const Order = t.record({ id: t.int64(), sku: t.string(), cents: t.int32() });

/** Keeps the first of each order, and writes it to two tables. With no addresses, it can only run in the harness. */
export default pipeline("two-tables", (p) => {
  const db = postgres(undefined);
  const orders = p
    .from(kafka({ brokers: undefined, topic: "orders", format: json(Order) }))
    .dedupe("first-of-each", ["id"]);
  orders.to(db.table("orders"));
  orders.filter(["cents"], ({ cents }) => cents >= 50).to(db.table("large_orders"));
});
