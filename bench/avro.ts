import avsc from "avsc";
import { framed } from "../test/formats/registry-server.ts";
import type { Order } from "./orders.ts";

export const AVRO = {
  type: "record",
  name: "Order",
  fields: [
    { name: "id", type: "long" },
    { name: "customer", type: ["null", "int"] },
    { name: "sku", type: ["null", "string"] },
    { name: "qty", type: "int" },
    { name: "price", type: { type: "bytes", logicalType: "decimal", precision: 10, scale: 2 } },
    { name: "paid", type: "boolean" },
    { name: "at", type: { type: "long", logicalType: "timestamp-millis" } },
  ],
};

export const unscaled = (cents: number) => Buffer.from([cents >> 16, cents >> 8, cents]);

export function avroEncoder(id: number): (order: Order) => Uint8Array {
  const type = avsc.Type.forSchema(AVRO as avsc.Schema);
  return (order) => framed(id, type.toBuffer({ ...order, price: unscaled(order.cents) }));
}
