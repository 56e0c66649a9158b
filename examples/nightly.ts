// A nightly job: two extracts side by side, a price list that is replaced, a report, and a note of any failure.
//   export DATABASE_URL=postgres://…
//   psql $DATABASE_URL -f examples/data/shop.sql
//   onceflow run examples/nightly.ts
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { file, json, pipeline, postgres, postgresSource, type Source, type Target, t, workflow } from "onceflow";

const { DATABASE_URL, SHOP_URL = DATABASE_URL, DATA = fileURLToPath(new URL("data", import.meta.url)) } = process.env;
const db = postgres(DATABASE_URL);

const Order = t.record({ id: t.int64(), sku: t.string(), qty: t.int32(), at: t.timestamp() });
const Customer = t.record({ id: t.int64(), name: t.string() });
const Price = t.record({ sku: t.string(), cents: t.int32() });

const orders = file({ path: join(DATA, "orders.jsonl"), format: json(Order) });
const prices = file({ path: join(DATA, "prices.jsonl"), format: json(Price) });
// With a key, each night reads only the customers that are new.
const customers = postgresSource({ url: SHOP_URL, table: "shop.customers", key: ["id"], row: Customer });

function extract<Row, Position, Detail>(name: string, source: Source<Row, Position, Detail>, target: Target) {
  return pipeline(`nightly-${name}`, (p) => {
    p.from(source).to(target);
  });
}

export default workflow("nightly", (w) => {
  w.parallel("extract", (w) => {
    w.pipeline("orders", extract("orders", orders, db.table("orders")), { timeout: "1h" });
    w.pipeline("customers", extract("customers", customers, db.table("customers")), { timeout: "1h" });
  });
  w.pipeline("prices", extract("prices", prices, db.table("prices", { mode: "replace" })));
  w.sql(
    "report",
    DATABASE_URL,
    `CREATE TABLE IF NOT EXISTS report (at timestamptz, customers bigint, cents numeric);
     INSERT INTO report
     SELECT now(), (SELECT count(*) FROM customers), sum(qty * cents) FROM orders JOIN prices USING (sku)`,
  );
  w.sequence(
    "alert",
    (w) => {
      w.sql("table", DATABASE_URL, "CREATE TABLE IF NOT EXISTS failures (action text, message text)");
      w.sql("row", DATABASE_URL, "INSERT INTO failures VALUES ($1, $2)", {
        values: ({ failure }) => [failure?.action, failure?.message],
      });
    },
    { on: "failure" },
  );
});
