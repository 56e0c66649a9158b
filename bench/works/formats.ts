import protobufjs from "protobufjs";
import { framed, listenAsRegistry } from "../../test/formats/registry-server.ts";
import { AVRO, avroEncoder, unscaled } from "../avro.ts";
import { onceflowLoad, verifiedLoad } from "../load.ts";
import { type Order, produceOrders, totalsOf } from "../orders.ts";
import { mediansOf, rateOf, type Trial } from "../turns.ts";
import type { Bench, Result } from "../work.ts";

const PROTO = `syntax = "proto3";
import "confluent/type/decimal.proto";
import "google/protobuf/timestamp.proto";
message Order {
  int64 id = 1; int32 customer = 2; string sku = 3; int32 qty = 4;
  confluent.type.Decimal price = 5; bool paid = 6; google.protobuf.Timestamp at = 7;
}`;

const IMPORTED = [
  'syntax = "proto3"; package confluent.type; message Decimal { bytes value = 1; int32 scale = 3; }',
  'syntax = "proto3"; package google.protobuf; message Timestamp { int64 seconds = 1; int32 nanos = 2; }',
];

function protobufEncoder(id: number): (order: Order) => Uint8Array {
  const root = new protobufjs.Root();
  for (const text of [...IMPORTED, PROTO]) protobufjs.parse(text, root);
  const type = root.lookupType("Order");
  return (order) => {
    const price = { value: unscaled(order.cents), scale: 2 };
    const at = { seconds: Math.floor(order.at / 1000), nanos: (order.at % 1000) * 1e6 };
    return framed(id, [0], type.encode({ ...order, price, at }).finish());
  };
}

/** The same orders from Kafka into the same table, as Avro and as Protobuf against JSON. */
export default async function formats(bench: Bench): Promise<Result[]> {
  const { records, defer } = bench;
  const registry = await listenAsRegistry();
  defer(async () => registry.close());
  const encoders = {
    json: undefined,
    avro: avroEncoder(registry.register(AVRO)),
    protobuf: protobufEncoder(registry.register(PROTO, { type: "PROTOBUF" })),
  };
  const totals = totalsOf(records);
  const trials: Record<string, Trial> = {};
  for (const [name, encode] of Object.entries(encoders)) {
    const flags = encode ? ["--format", name, "--registry", registry.url] : [];
    const topic = await produceOrders(bench, records, encode);
    trials[name] = () => verifiedLoad(bench, totals, (table) => onceflowLoad(bench, topic, table, ...flags));
  }
  const [json, ...others] = await mediansOf(bench, trials);
  return others.map((ours) => ({
    ...rateOf(`append from ${ours.name}`, records, ours, json),
    against: "Onceflow from JSON",
  }));
}
