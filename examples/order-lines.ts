// Cleans each order's lines on all workers, and puts the orders together again.
//   DATABASE_URL=postgres://… onceflow run examples/order-lines.ts
import { fileURLToPath } from "node:url";
import { file, json, pipeline, postgres, t } from "onceflow";

const Line = t.record({ sku: t.string(), qty: t.int32(), cents: t.int64() });
const Basket = t.record({ id: t.int64(), lines: t.list(Line) });

export default pipeline("order-lines", (p) => {
  const db = postgres(process.env.DATABASE_URL);
  const baskets = p.from(
    file({ path: fileURLToPath(new URL("data/baskets.jsonl", import.meta.url)), format: json(Basket) }),
  );

  const lines = baskets
    .explode("lines", { keep: ["id"], index: "line" })
    .filter(["qty"], (line) => line.qty > 0)
    .derive(["qty", "cents"], { total: t.int64() }, (line) => ({ total: BigInt(line.qty) * line.cents }));

  lines.rename({ id: "basket" }).to(db.table("basket_lines"));
  baskets
    .regroup("lines", lines, { item: "total" })
    .derive(["lines"], { total: t.int64() }, (basket) => ({
      total: basket.lines.reduce((sum, line) => sum + line, 0n),
    }))
    .drop("lines")
    .to(db.table("baskets"));
});
