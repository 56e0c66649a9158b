import { file, json, pipeline, postgres, t } from "onceflow";

const Order = t.record({
  id: t.int64(),
  customer: t.int64(),
  sku: t.string(),
  qty: t.int32(),
  price: t.decimal(),
  paid: t.bool(),
  at: t.timestamp(),
});

export default pipeline("steps", (p, { INPUT, DATABASE_URL, TABLE } = process.env) => {
  p.from(file({ path: INPUT, format: json(Order) }))
    .filter(["qty"], (o) => o.qty > 1)
    .derive(["qty"], { bulk: t.bool() }, (o) => ({ bulk: o.qty >= 10 }))
    .to(postgres(DATABASE_URL).table(TABLE));
});
