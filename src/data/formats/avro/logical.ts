import { Input } from "../../read/input.ts";
import { NOT_JSON, skipSpace, skipValue } from "../../read/syntax.ts";
import type { ScalarKind } from "../../types.ts";
import { appendQuoted, appendRun } from "../registry/append.ts";
import { appendDecimal, decimalValue } from "../registry/decimal.ts";
import { DOUBLE, integerValue, scanned, spelledValue } from "../registry/scalars.ts";
import { dateValue, timestampValue, timeValue } from "../registry/times.ts";
import { asJson, bind, type Value } from "../registry/value.ts";
import { CUT_SHORT, type Read, type Scan, zigzag, zigzag32 } from "../registry/wire.ts";
import { intervalText, secondsText, uuidText } from "../spellings.ts";
import { STRING, scanBytes } from "./values.ts";

/** The attributes of a type in an Avro schema. */
export type Attributes = Readonly<Record<string, unknown>>;

const CONNECT = "org.apache.kafka.connect.data.";
const DEBEZIUM = "io.debezium.";

const embedded = new Input({});

/** JSON that travels in a string. */
const appendEmbedded: Read = (wire, at, writer, row) => {
  const end = scanBytes(wire, at);
  if (end < 0) return -1;
  const size = end - wire.start;
  embedded.reserve(size);
  embedded.bytes.set(scanned(wire, end));
  embedded.bytes[size] = 0;
  const first = skipSpace(embedded.bytes, 0);
  const last = skipValue(embedded, first, wire.depth);
  const whole = last >= 0 && skipSpace(embedded.bytes, last) === size;
  embedded.reset();
  if (!whole) return last < 0 ? wire.failLike(embedded) : wire.fail(NOT_JSON);
  appendRun(wire, wire.start + first, wire.start + last, writer, row);
  return end;
};

const EMBEDDED_JSON: Value = {
  kind: "json",
  skip: scanBytes,
  json: appendEmbedded,
  direct: (writer, options) =>
    writer.field.type.kind === "string" ? STRING.direct?.(writer, options) : asJson(appendEmbedded, writer),
};

/** Bytes that hold the digits as bytes, and then the scale. */
const BIG_DECIMAL = decimalValue(scanBytes, (wire, at, writer, row) => {
  const end = scanBytes(wire, at);
  const last = end < 0 ? -1 : scanBytes(wire, wire.start);
  const first = wire.start;
  if (last < 0 || zigzag32(wire, last) !== end) return wire.fail(CUT_SHORT);
  return appendDecimal(wire, first, last, wire.low, writer, row) ? end : -1;
});

/** A record of the scale, and then the digits as bytes. */
const VARIABLE_DECIMAL = decimalValue(
  (wire, at) => {
    const next = zigzag32(wire, at);
    return next < 0 ? -1 : scanBytes(wire, next);
  },
  (wire, at, writer, row) => {
    const next = zigzag32(wire, at);
    const scale = wire.low;
    const end = next < 0 ? -1 : scanBytes(wire, next);
    return end >= 0 && appendDecimal(wire, wire.start, end, scale, writer, row) ? end : -1;
  },
);

/** In Debezium's mode `isostring` a Z follows also dates and times that have no zone. */
function isoString(kind: ScalarKind): Value {
  const json: Read = (wire, at, writer, row) => {
    const end = scanBytes(wire, at);
    const last = end > wire.start && wire.bytes[end - 1] === 0x5a ? end - 1 : end;
    return end < 0 || appendQuoted(wire, wire.start, last, writer, row) < 0 ? -1 : end;
  };
  return { kind, skip: scanBytes, json };
}

/** Debezium's duration is a bare count, which PostgreSQL would take for seconds. A column of numbers keeps the count. */
function duration(type: "long" | "double", digits: number): Value {
  const count = type === "long" ? integerValue("int64", zigzag) : DOUBLE;
  const spelled = spelledValue(count.skip, (wire) => {
    const sent = type === "long" ? wire.bigint : wire.view.getFloat64(wire.start, true);
    if (typeof sent === "number" && !Number.isInteger(sent)) return wire.fail("is not a whole number");
    return secondsText(sent < 0 ? "-" : "", String(BigInt(sent < 0 ? -sent : sent)), digits);
  });
  return {
    ...spelled,
    direct: (writer, options) =>
      /^(int|float|decimal)/.test(writer.field.type.kind)
        ? bind(count, writer, options)
        : spelled.direct?.(writer, options),
  };
}

const DATE = dateValue(zigzag);
const TIME_MILLIS = timeValue(zigzag, "millis");
const TIME_MICROS = timeValue(zigzag, "micros");
const INSTANT_MILLIS = timestampValue("timestamp", zigzag, "millis");
const LOCAL_MILLIS = timestampValue("localTimestamp", zigzag, "millis");
const LOCAL_MICROS = timestampValue("localTimestamp", zigzag, "micros");
const LOCAL_NANOS = timestampValue("localTimestamp", zigzag, "nanos");

/** By the underlying type, and the logical type or the `connect.name`. */
const ANNOTATED = new Map<string, Value>([
  ["int date", DATE],
  ["int time-millis", TIME_MILLIS],
  ["long time-micros", TIME_MICROS],
  ["long timestamp-millis", INSTANT_MILLIS],
  ["long timestamp-micros", timestampValue("timestamp", zigzag, "micros")],
  ["long timestamp-nanos", timestampValue("timestamp", zigzag, "nanos")],
  ["long local-timestamp-millis", LOCAL_MILLIS],
  ["long local-timestamp-micros", LOCAL_MICROS],
  ["long local-timestamp-nanos", LOCAL_NANOS],
  ["bytes big-decimal", BIG_DECIMAL],
  [`int ${CONNECT}Date`, DATE],
  [`int ${CONNECT}Time`, TIME_MILLIS],
  [`long ${CONNECT}Timestamp`, INSTANT_MILLIS],
  [`int ${DEBEZIUM}time.Date`, DATE],
  [`int ${DEBEZIUM}time.Time`, TIME_MILLIS],
  [`long ${DEBEZIUM}time.MicroTime`, TIME_MICROS],
  [`long ${DEBEZIUM}time.NanoTime`, timeValue(zigzag, "nanos")],
  [`long ${DEBEZIUM}time.Timestamp`, LOCAL_MILLIS],
  [`long ${DEBEZIUM}time.MicroTimestamp`, LOCAL_MICROS],
  [`long ${DEBEZIUM}time.NanoTimestamp`, LOCAL_NANOS],
  [`string ${DEBEZIUM}time.ZonedTimestamp`, { ...STRING, kind: "timestamp" }],
  [`string ${DEBEZIUM}time.IsoDate`, isoString("date")],
  [`string ${DEBEZIUM}time.IsoTime`, isoString("time")],
  [`string ${DEBEZIUM}time.IsoTimestamp`, isoString("localTimestamp")],
  [`long ${DEBEZIUM}time.MicroDuration`, duration("long", 6)],
  [`long ${DEBEZIUM}time.NanoDuration`, duration("long", 9)],
  [`double ${DEBEZIUM}time.MicroDuration`, duration("double", 6)],
  [`double ${DEBEZIUM}time.NanoDuration`, duration("double", 9)],
  [`string ${DEBEZIUM}data.Json`, EMBEDDED_JSON],
]);

/** The value that a primitive type's annotations make of it. An unknown one leaves the type as it is. */
export function annotated(type: string, attributes: Attributes): Value | undefined {
  const value = ANNOTATED.get(`${type} ${attributes["connect.name"]}`);
  return (
    value ??
    ANNOTATED.get(`${type} ${attributes.logicalType}`) ??
    (type === "bytes" ? decimal(scanBytes, attributes) : undefined)
  );
}

function decimal(scan: Scan, attributes: Attributes): Value | undefined {
  const connect = attributes["connect.name"] === `${CONNECT}Decimal`;
  if (!connect && attributes.logicalType !== "decimal") return undefined;
  const given = attributes.scale ?? (connect ? (attributes["connect.parameters"] as Attributes | undefined)?.scale : 0);
  if (!/^-?\d{1,9}$/.test(String(given))) throw new Error("a decimal has no whole number as its scale");
  const scale = Number(given);
  return decimalValue(scan, (wire, at, writer, row) => {
    const end = scan(wire, at);
    return end >= 0 && appendDecimal(wire, wire.start, end, scale, writer, row) ? end : -1;
  });
}

export function annotatedFixed(scan: Scan, attributes: Attributes): Value | undefined {
  const { logicalType, size } = attributes;
  if (logicalType === "uuid" && size === 16) {
    return spelledValue(scan, (wire, end) => uuidText(scanned(wire, end)));
  }
  if (logicalType !== "duration" || size !== 12) return decimal(scan, attributes);
  return spelledValue(scan, (wire, end) => intervalText(scanned(wire, end)));
}

/** Debezium's decimal of any scale is a record. */
export function annotatedRecord(name: string, { fields }: Attributes): Value | undefined {
  if (name !== `${DEBEZIUM}data.VariableScaleDecimal`) return undefined;
  const layout = (fields as Attributes[]).map(
    (field) => `${field.name} ${(field.type as Attributes).type ?? field.type}`,
  );
  return layout.join() === "scale int,value bytes" ? VARIABLE_DECIMAL : undefined;
}
