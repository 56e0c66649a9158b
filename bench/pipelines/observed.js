import { count, file, json, pipeline, postgres, sum, t, tumbling } from "onceflow";

const Order = t.record({ sku: t.string(), qty: t.int32(), at: t.timestamp() });

// Cheap functions and few output rows, so that whatever watching costs is as large a share as it can be.
export default pipeline("observed", (p, { INPUT, DATABASE_URL, TABLE } = process.env) => {
  p.from(file({ path: INPUT, format: json(Order) }))
    .eventTime("at", { lateness: "5s" })
    .filter(["qty"], ({ qty }) => qty > 1, { name: "several" })
    .derive(["qty"], { boxes: t.int32() }, ({ qty }) => ({ boxes: (qty + 3) >> 2 }), { name: "boxes" })
    .keyBy("sku")
    .window(tumbling("1d"))
    .aggregate("sales", { orders: count(), boxes: sum("boxes") })
    .to(postgres(DATABASE_URL).table(TABLE));
});
