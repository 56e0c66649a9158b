import avsc from "avsc";
import protobufjs from "protobufjs";
import { framed, type MockRegistry } from "../../test/formats/registry-server.ts";

/** A call as `PLAIN` selects it. */
export interface Call {
  readonly seq: number;
  readonly logged: number;
  readonly fee: number;
}

/** Times and decimals as the integers that binary formats hold. */
export const PLAIN = "* REPLACE (epoch_us(logged) AS logged, (fee * 100)::int AS fee, due - DATE '1970-01-01' AS due)";

const FIELDS = [
  { name: "seq", avro: "long", proto: "int64", connect: { type: "int64" } },
  { name: "vessel", avro: "string", proto: "string", connect: { type: "string" } },
  { name: "port", avro: "string", proto: "string", connect: { type: "string" } },
  { name: "berth", avro: "int", proto: "sint32", connect: { type: "int32" } },
  {
    name: "logged",
    avro: { type: "long", logicalType: "timestamp-micros" },
    proto: "google.protobuf.Timestamp",
    connect: { type: "int64", name: "io.debezium.time.MicroTimestamp" },
  },
  { name: "draught", avro: ["null", "double"], proto: "optional double", connect: { type: "double" } },
  {
    name: "fee",
    avro: { type: "bytes", logicalType: "decimal", precision: 9, scale: 2 },
    proto: "double",
    connect: { type: "bytes", name: "org.apache.kafka.connect.data.Decimal", parameters: { scale: "2" } },
  },
  { name: "cleared", avro: "boolean", proto: "bool", connect: { type: "boolean" } },
  {
    name: "due",
    avro: { type: "int", logicalType: "date" },
    proto: "google.type.Date",
    connect: { type: "int32", name: "org.apache.kafka.connect.data.Date" },
  },
  { name: "remark", avro: ["null", "string"], proto: "optional string", connect: { type: "string" } },
];

const IMPORTED = [
  "package google.protobuf; message Timestamp { int64 seconds = 1; int32 nanos = 2; }",
  "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
];

const unscaled = (cents: number) => Buffer.from([cents >> 16, cents >> 8, cents]);
const withSchema = (schema: object) => {
  const head = `{"schema":${JSON.stringify(schema)},"payload":`;
  return (payload: object) => `${head}${JSON.stringify(payload)}}`;
};
const struct = {
  type: "struct",
  fields: FIELDS.map(({ name, connect }) => ({ ...connect, optional: true, field: name })),
};
const connectRow = (call: Call) => ({ ...call, fee: unscaled(call.fee).toString("base64") });

/** How each format writes a call as the value of a Kafka record. */
export const ENCODERS = {
  avro(registry: MockRegistry) {
    const schema = { type: "record", name: "Call", fields: FIELDS.map(({ name, avro }) => ({ name, type: avro })) };
    const [id, type] = [registry.register(schema), avsc.Type.forSchema(schema as avsc.Schema)];
    return (call: Call) => framed(id, type.toBuffer({ ...call, fee: unscaled(call.fee) }));
  },
  protobuf(registry: MockRegistry) {
    const text = `import "google/protobuf/timestamp.proto"; import "google/type/date.proto";
      message Call { ${FIELDS.map(({ name, proto }, n) => `${proto} ${name} = ${n + 1};`).join(" ")} }`;
    const texts = [text, ...IMPORTED].map((body) => `syntax = "proto3"; ${body}`);
    const root = new protobufjs.Root();
    for (const each of texts) protobufjs.parse(each, root);
    const [id, type] = [registry.register(texts[0], { type: "PROTOBUF" }), root.lookupType("Call")];
    return (call: Call & { due: number }) => {
      const logged = { seconds: Math.floor(call.logged / 1e6), nanos: (call.logged % 1e6) * 1000 };
      const date = new Date(call.due * 864e5);
      const due = { year: date.getUTCFullYear(), month: date.getUTCMonth() + 1, day: date.getUTCDate() };
      return framed(id, [0], type.encode({ ...call, logged, due, fee: call.fee / 100 }).finish());
    };
  },
  "connect-json"() {
    const wrap = withSchema(struct);
    return (call: Call) => wrap(connectRow(call));
  },
  debezium() {
    const sides = ["before", "after"].map((field) => ({ ...struct, optional: true, field }));
    const wrap = withSchema({ type: "struct", fields: [...sides, { type: "string", field: "op" }] });
    const source = { connector: "postgresql", schema: "public", table: "calls" };
    return (call: Call) => wrap({ before: null, after: connectRow(call), source, op: "c", ts_ms: call.seq });
  },
};
