import { setTimeout as sleep } from "node:timers/promises";
import { count, file, json, pipeline, postgres, sum, t, tumbling } from "../../index.ts";

const Order = t.record({ id: t.int64(), sku: t.string(), cents: t.int32(), at: t.timestamp() });

/** A few orders are refused, so that there are dead letters to look at. */
function taxOn({ sku, cents }: { readonly sku: string; readonly cents: number }) {
  if (cents > 20_090) throw new RangeError("the amount is over the limit");
  if (sku === "telescope" && cents % 997 === 0) throw new Error("no tax rate is known");
  return { tax: Math.round(cents * 0.19) };
}

const CALLS_AT_ONCE = 200;

/** Stands in for a service that takes 8 ms to answer. At the top of a wave of orders it is the bottleneck. */
const askWarehouse = ({ sku }: { readonly sku: string }) => sleep(8, { stocked: sku !== "anvil" });

/** The pipeline that the demo's dashboard shows. */
export default pipeline("shop", (p, { path, url }: { readonly path: string; readonly url: string }) => {
  const db = postgres(url);
  const orders = p
    .from(file({ path, format: json(Order) }))
    .eventTime("at", { lateness: "1s", name: "order time" })
    .filter(["cents"], ({ cents }) => cents >= 2000, { name: "over 20" })
    .derive(["sku", "cents"], { tax: t.int32() }, taxOn, { name: "add tax" });
  orders
    .lookup(["sku"], { stocked: t.bool() }, askWarehouse, { name: "check stock", concurrency: CALLS_AT_ONCE })
    .to(db.table("orders"));
  orders
    .keyBy("sku")
    .window(tumbling("2s"))
    .aggregate("sales by sku", { orders: count(), cents: sum("cents") })
    .to(db.table("sales"));
});
