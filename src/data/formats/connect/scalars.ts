import { slotOf } from "../../read/nested.ts";
import { isDigit, skipColon, skipComma, skipNumber, skipSpace, skipString, skipValue } from "../../read/syntax.ts";
import { isNumeric, type ScalarKind } from "../../types.ts";
import type { ColumnWriter } from "../../writer.ts";
import { embeddedJson } from "../json/embedded.ts";
import { appendRun, appendText } from "../registry/append.ts";
import { appendDecimal, decimalValue } from "../registry/decimal.ts";
import { asJson, bind, throughJson, type Value } from "../registry/value.ts";
import { type Read, type Scan, Wire } from "../registry/wire.ts";
import { secondsText } from "../spellings.ts";

// Kafka Connect's types as its JSON converter spells them. The text that they are read from is valid JSON.

export const skip: Scan = (wire, at) => skipValue(wire, at, wire.depth);

const asSent: Read = (wire, at, writer, row) => {
  const end = skip(wire, at);
  if (end >= 0) appendRun(wire, at, end, writer, row);
  return end;
};

/** A value that the usual rules read. */
export function ordinary(kind: ScalarKind): Value {
  return { kind, skip, json: asSent, direct: (writer) => slotOf(writer, undefined).read };
}

export const NO_SCALE =
  "may be a decimal in base64, whose scale the message does not give. Have the converter send schemas or, " +
  "if the connector has decimal.handling.mode=string, pass --decimal-strings";

export const BYTES: Value = {
  ...ordinary("bytes"),
  direct: (writer) =>
    isNumeric(writer.field.type) || writer.field.toNumbers
      ? (wire) => wire.fail("is bytes, not a number")
      : slotOf(writer, undefined).read,
};

/** Scans a whole number into the wire's two words. */
export const integer: Scan = (wire, start) => {
  const { bytes } = wire;
  const end = skipNumber(bytes, start);
  let at = bytes[start] === 0x2d ? start + 1 : start;
  let value = 0;
  for (; isDigit(bytes[at]); at++) value = value * 10 + (bytes[at] - 0x30);
  if (at !== end || end - start > 20) return wire.fail("is not the whole number that its type calls for");
  if (value < 2 ** 53) {
    if (bytes[start] === 0x2d) value = -value;
    wire.low = value | 0;
    wire.high = Math.floor(value / 2 ** 32) | 0;
    return end;
  }
  const large = BigInt(Buffer.from(bytes.subarray(start, end)).toString());
  wire.low = Number(BigInt.asIntN(32, large));
  wire.high = Number(BigInt.asIntN(32, large >> 32n));
  return BigInt.asIntN(64, large) === large ? end : wire.fail("is out of range for a 64-bit integer");
};

const SEXTETS = new Int8Array(256).fill(-1);
for (let i = 0; i < 64; i++)
  SEXTETS[
    Buffer.from([i << 2])
      .toString("base64")
      .charCodeAt(0)
  ] = i;

/** Holds a decimal's bytes. Readers are synchronous, so one serves them all. */
const digits = new Wire({});

/** Decodes the string at `at` into `digits`, and gives the number of bytes, or -1 if it is not padded base64. */
export function unbase64({ bytes }: Wire, at: number, end: number): number {
  if (bytes[at] !== 0x22) return -1;
  digits.reserve(end - at);
  let size = 0;
  let count = 0;
  let bits = 0;
  for (at++; ; at++) {
    if (bytes[at] === 0x5c && bytes[at + 1] === 0x2f) at++;
    const sextet = SEXTETS[bytes[at]];
    if (sextet < 0) break;
    bits = ((bits << 6) | sextet) & 0xffff;
    if ((count++ & 3) > 0) digits.bytes[size++] = bits >> ((-2 * count) & 6);
  }
  for (let padding = 0; padding < 2 && bytes[at] === 0x3d; padding++, at++) count++;
  return at === end - 1 && size > 0 && count % 4 === 0 ? size : -1;
}

function appendScaled(wire: Wire, at: number, scale: number, writer: ColumnWriter, row: number): number {
  const end = skip(wire, at);
  const size = unbase64(wire, at, end);
  if (size < 0) return wire.fail("is not a decimal's bytes in base64");
  return appendDecimal(digits, 0, size, scale, writer, row) ? end : wire.failLike(digits);
}

/** With `decimal.format=NUMERIC` the converter writes a plain number. */
export function decimal(scale: number | undefined): Value {
  const number = ordinary("decimal");
  const bytes = decimalValue(skip, (wire, at, writer, row) =>
    scale === undefined
      ? wire.fail("is a decimal whose schema gives no scale")
      : appendScaled(wire, at, scale, writer, row),
  );
  const either =
    (quoted: Read, plain: Read): Read =>
    (wire, at, writer, row) =>
      (wire.bytes[at] === 0x22 ? quoted : plain)(wire, at, writer, row);
  return {
    ...bytes,
    json: either(bytes.json, number.json),
    direct: (writer, options) => either(bind(bytes, writer, options), bind(number, writer, options)),
  };
}

const [SCALE, VALUE] = ['"scale"', '"value"'].map((key) => Buffer.from(key));

function isKey(key: Uint8Array, { bytes }: Wire, at: number): boolean {
  for (let i = 0; i < key.length; i++) if (bytes[at + i] !== key[i]) return false;
  return true;
}

/** An object of the scale, and the digits in base64. */
export const VARIABLE_DECIMAL = decimalValue(skip, (wire, start, writer, row) => {
  let scale = Number.NaN;
  let value = -1;
  let at = wire.bytes[start] === 0x7b ? skipSpace(wire.bytes, start + 1) : -1;
  while (at >= 0 && wire.bytes[at] !== 0x7d) {
    const key = at;
    at = skipColon(wire, skipString(wire, key));
    if (isKey(SCALE, wire, key) && integer(wire, at) >= 0) scale = wire.number;
    if (isKey(VALUE, wire, key)) value = at;
    at = skipComma(wire, skip(wire, at), 0x7d);
  }
  if (value < 0 || Number.isNaN(scale)) return wire.fail("is not an object of a decimal's scale and value");
  return appendScaled(wire, value, scale, writer, row) < 0 ? -1 : at + 1;
});

/** A string that is read as other text. `spell` gets it without quotes, and gives JSON. */
function respelled(kind: ScalarKind, spell: (text: string) => string | undefined, fault: string): Value {
  const json: Read = (wire, at, writer, row) => {
    const end = skip(wire, at);
    const text = spell(wire.text(at, end));
    if (text === undefined) return wire.fail(fault);
    appendText(writer, row, text);
    return end;
  };
  return { kind, skip, json };
}

/** In the mode `isostring` a Z follows also dates and times that have no zone. */
export function isoString(kind: ScalarKind): Value {
  return respelled(kind, (text) => JSON.stringify(text.replace(/Z$/, "")), "");
}

/** PostgreSQL would take the bare number for seconds. */
export function duration(digits: number): Value {
  const spell = (text: string) => {
    const [, sign, count] = /^(-?)(\d+)$/.exec(text) ?? [];
    return count && `"${secondsText(sign, count, digits)}"`;
  };
  return {
    ...respelled("string", spell, "is not a whole number"),
    direct: (writer) => (isNumeric(writer.field.type) ? slotOf(writer, undefined).read : undefined),
  };
}

const unwrapped = respelled("json", embeddedJson, "is not valid JSON");

/** JSON that travels in a string. */
export const EMBEDDED_JSON: Value = {
  ...unwrapped,
  direct: (writer, options) =>
    writer.field.type.kind === "string"
      ? slotOf(writer, undefined).read
      : (asJson(unwrapped.json, writer) ?? throughJson(unwrapped.json, writer, options)),
};
