import { count, file, json, pipeline, postgres, sum, t, tumbling } from "onceflow";

const Order = t.record({ sku: t.string(), qty: t.int32(), at: t.timestamp() });

export default pipeline("sales", (p, { INPUT, DATABASE_URL, TABLE, WINDOW } = process.env) => {
  p.from(file({ path: INPUT, format: json(Order) }))
    .eventTime("at", { lateness: "5s" })
    .keyBy("sku")
    .window(tumbling(WINDOW))
    .aggregate("sales", { orders: count(), units: sum("qty") })
    .to(postgres(DATABASE_URL).table(TABLE));
});
