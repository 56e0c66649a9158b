import type { Reader } from "../../read/input.ts";
import { isDigit, skipValue } from "../../read/syntax.ts";
import { type Field, isNumeric } from "../../types.ts";
import type { ColumnWriter } from "../../writer.ts";
import { integer, NO_SCALE, unbase64, VARIABLE_DECIMAL } from "../connect/scalars.ts";
import { DAYS } from "../connect/schema.ts";
import { embeddedJson } from "../json/embedded.ts";
import { type JsonOptions, mayWiden, ORDINARY } from "../json/options.ts";
import { timestampValue } from "../registry/times.ts";
import { bind, type Value } from "../registry/value.ts";
import { type Read, Wire } from "../registry/wire.ts";

// How Debezium's values are read when a message has no schema, and only their columns hint at their types.

const UNITS = { ms: "millis", us: "micros", ns: "nanos" } as const;
const isNumber = (byte: number) => byte === 0x2d || isDigit(byte);

/** Looks at an input's bytes. Readers are synchronous, so one serves them all. */
const shared = new Wire({});

/** Reads a value whose first byte passes the test as one of Connect's types. */
function typed(value: Value, test: (byte: number) => boolean, options: JsonOptions): Reader {
  let read: Read | undefined;
  let bound: ColumnWriter | undefined;
  return (input, at, writer, row) => {
    if (!test(input.bytes[at])) return ORDINARY;
    // Connect's readers count on valid JSON, which the envelope's scan has seen to.
    shared.bytes = input.bytes;
    shared.view = input.view;
    if (!read || bound !== writer) read = bind(value, writer, options);
    bound = writer;
    const end = read(shared, at, writer, row);
    return end < 0 ? input.failLike(shared) : end;
  };
}

/** Text such as "1234" is a number and base64 alike, so nothing that could be base64 is taken for a number. */
const refuseBase64: Reader = (input, at) =>
  input.bytes[at] === 0x22 && unbase64(input as Wire, at, skipValue(input, at, 0)) >= 0 && !isInfinity(input, at)
    ? input.fail(NO_SCALE)
    : ORDINARY;

const isInfinity = (input: Parameters<Reader>[0], at: number) => input.text(at, skipValue(input, at, 0)) === "Infinity";

/** Debezium sends a JSON column as a string. */
const unwrapJson: Reader = (input, at, writer, row) => {
  if (input.bytes[at] !== 0x22) return ORDINARY;
  const end = skipValue(input, at, 0);
  const text = embeddedJson(input.text(at, end));
  if (text === undefined) return ORDINARY;
  writer.setText(row, text);
  return end;
};

/** Looks into a list or a record for what `refuseBase64` refuses. */
function holdsNumbers({ type }: Field): boolean {
  if (type.kind === "list") return holdsNumbers(type.item);
  return type.kind === "record" ? type.fields.some(holdsNumbers) : isNumeric(type);
}

function readersOf(field: Field, options: JsonOptions, decimalStrings: boolean): Reader[] {
  const { kind } = field.type;
  const { epochUnit } = options;
  if (kind === "date") return [typed(DAYS, isNumber, options)];
  if (kind === "json") return [unwrapJson];
  // These counts are of a wall clock, which no --time-zone may shift.
  if ((kind === "timestamp" || kind === "localTimestamp") && epochUnit && epochUnit !== "s") {
    return [typed(timestampValue("localTimestamp", integer, UNITS[epochUnit]), isNumber, options)];
  }
  if (!isNumeric(field.type) || (mayWiden(field, options) && kind !== "decimal")) return [];
  return [typed(VARIABLE_DECIMAL, (byte) => byte === 0x7b, options), ...(decimalStrings ? [] : [refuseBase64])];
}

const refuseBase64Items: Reader = (input, start, writer, row) => {
  for (let at = start, end = skipValue(input, start, 0); at < end; at++) {
    if (input.bytes[at] !== 0x22) continue;
    if (refuseBase64(input, at, writer, row) === -1) return -1;
    at = skipValue(input, at, 0) - 1;
  }
  return ORDINARY;
};

function either(first: Reader, second: Reader): Reader {
  return (input, at, writer, row) => {
    const end = first(input, at, writer, row);
    return end === ORDINARY ? second(input, at, writer, row) : end;
  };
}

export function dialectOf(options: JsonOptions, placeholder: Reader, decimalStrings: boolean): JsonOptions["dialect"] {
  return (field) => {
    const { kind } = field.type;
    const large = ["null", "string", "bytes", "json", "list", "record"].includes(kind);
    const hidesNumbers = field.toNumbers || (kind === "list" && holdsNumbers(field));
    const readers = [
      ...(large ? [placeholder] : []),
      ...(hidesNumbers && !decimalStrings ? [refuseBase64Items] : []),
      ...readersOf(field, options, decimalStrings),
    ];
    return readers.length > 0 ? readers.reduce(either) : undefined;
  };
}
