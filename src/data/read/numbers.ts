import type { ColumnWriter } from "../writer.ts";
import { digitsOf, integerOf, isHalfway, NUMERAL, nearestFloat32 } from "./digits.ts";
import type { Input, Reader } from "./input.ts";
import { spelled } from "./spelled.ts";
import { isDigit, skipNumber } from "./syntax.ts";
import { copyText } from "./text.ts";

const NOT_A_NUMBER = "is not a number";
const POWERS = Float64Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));

/** Reads a plain number, bare or in quotes, and leaves all else to `rare`. */
function orRare(input: Input, at: number, writer: ColumnWriter, row: number, plain: Reader, rare: Reader): number {
  const end = input.bytes[at] === 0x22 ? plain(input, at + 1, writer, row) : -1;
  return end >= 0 && input.bytes[end] === 0x22 ? end + 1 : rare(input, at, writer, row);
}

/** Whether the digits from `first` up to `end` are all of a JSON number. */
function isInteger(bytes: Uint8Array, first: number, end: number): boolean {
  const next = bytes[end];
  return end > first && next !== 0x2e && (next | 0x20) !== 0x65 && (end === first + 1 || bytes[first] !== 0x30);
}

function plainInt32(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const { bytes } = input;
  const first = bytes[at] === 0x2d ? at + 1 : at;
  let end = first;
  let value = 0;
  for (let byte = bytes[end]; isDigit(byte); byte = bytes[++end]) value = (Math.imul(value, 10) + byte - 0x30) | 0;
  if (!isInteger(bytes, first, end)) return -1;
  // Ten digits that start with 1 or 2 stay below 2^32, so the sign shows an overflow.
  if (end - first > 9 && (end - first > 10 || bytes[first] > 0x32 || value < 0)) return -1;
  writer.view.setInt32(row * 4, first === at ? value : (0 - value) | 0, true);
  return end;
}

export function plainInt64(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const { bytes } = input;
  const first = bytes[at] === 0x2d ? at + 1 : at;
  let end = first;
  let low = 0;
  for (let byte = bytes[end]; isDigit(byte); byte = bytes[++end]) low = (Math.imul(low, 10) + byte - 0x30) | 0;
  if (!isInteger(bytes, first, end)) return -1;
  if (end - first > 9) return longInt64(bytes, first, end, first === at ? 1 : -1, writer, row);
  if (first !== at) low = (0 - low) | 0;
  writer.view.setInt32(row * 8, low, true);
  writer.view.setInt32(row * 8 + 4, low >> 31, true);
  return end;
}

function longInt64(bytes: Uint8Array, at: number, end: number, sign: number, writer: ColumnWriter, row: number) {
  if (end - at > 19) return -1;
  let high = 0;
  let low = 0;
  for (; at < end - 9; at++) high = high * 10 + (bytes[at] - 0x30);
  for (; at < end; at++) low = (Math.imul(low, 10) + bytes[at] - 0x30) | 0;
  return writer.setScaled(row, sign * high, 1e9, sign * low) ? end : -1;
}

function spelledInteger(bits: 32 | 64): Reader {
  return spelled("a number", (text, writer, row, input) => {
    const number = digitsOf(text);
    if (!number) return NOT_A_NUMBER;
    const value = integerOf(number, 0, "nearest");
    if (value === undefined || BigInt.asIntN(bits, value) !== value) return `is out of range for a ${bits}-bit integer`;
    if (number.exponent < 0 && !input.options.round) return "is not a whole number. Pass --round to round it";
    if (bits === 32) writer.view.setInt32(row * 4, Number(value), true);
    else writer.view.setBigInt64(row * 8, value, true);
  });
}

const spelledInt32 = spelledInteger(32);
const spelledInt64 = spelledInteger(64);

export function readInt32(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const end = plainInt32(input, at, writer, row);
  return end >= 0 ? end : orRare(input, at, writer, row, plainInt32, spelledInt32);
}

export function readInt64(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const end = plainInt64(input, at, writer, row);
  return end >= 0 ? end : orRare(input, at, writer, row, plainInt64, spelledInt64);
}

/** Where `scanDouble` leaves its result: a double that is returned from a call would be boxed. */
const double = new Float64Array(1);

/** With digits below 2^53 and a power of ten that a double holds, one division rounds correctly. */
function scanDouble(input: Input, at: number): number {
  const { bytes } = input;
  const first = bytes[at] === 0x2d ? at + 1 : at;
  let end = first;
  let digits = 0;
  for (let byte = bytes[end]; isDigit(byte); byte = bytes[++end]) digits = digits * 10 + (byte - 0x30);
  if (end === first || (end > first + 1 && bytes[first] === 0x30)) return -1;
  let places = 0;
  if (bytes[end] === 0x2e) {
    for (let byte = bytes[++end]; isDigit(byte); byte = bytes[++end], places++) digits = digits * 10 + (byte - 0x30);
    if (places === 0) return -1;
  }
  if (digits < 2 ** 53 && places <= 22 && (bytes[end] | 0x20) !== 0x65) {
    double[0] = (first === at ? digits : -digits) / POWERS[places];
    return end;
  }
  end = skipNumber(bytes, at);
  if (end < 0) return -1;
  double[0] = Number(input.text(at, end));
  return Number.isFinite(double[0]) ? end : -1;
}

function plainFloat64(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const end = scanDouble(input, at);
  writer.view.setFloat64(row * 8, double[0], true);
  return end;
}

function plainFloat32(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const end = scanDouble(input, at);
  writer.view.setFloat32(row * 4, double[0], true);
  return isHalfway(double[0]) ? -1 : end;
}

function spelledFloat(bits: 32 | 64): Reader {
  return spelled("a number", (text, writer, row) => {
    const number = digitsOf(text);
    let value: number;
    if (number) {
      value = bits === 32 ? nearestFloat32(number, Number(text)) : Number(text);
      if (!Number.isFinite(value)) return `is out of range for a ${bits}-bit float`;
    } else if (/^[+-]?inf(inity)?$/i.test(text)) value = text[0] === "-" ? -Infinity : Infinity;
    else if (/^nan$/i.test(text)) value = Number.NaN;
    else return NOT_A_NUMBER;
    if (bits === 32) writer.view.setFloat32(row * 4, value, true);
    else writer.view.setFloat64(row * 8, value, true);
  });
}

const spelledFloat32 = spelledFloat(32);
const spelledFloat64 = spelledFloat(64);

export function readFloat32(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const end = plainFloat32(input, at, writer, row);
  return end >= 0 ? end : orRare(input, at, writer, row, plainFloat32, spelledFloat32);
}

export function readFloat64(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const end = plainFloat64(input, at, writer, row);
  return end >= 0 ? end : orRare(input, at, writer, row, plainFloat64, spelledFloat64);
}

/** The digits before and after the point that a decimal may have. PostgreSQL's `numeric` has the same limits. */
const MAX_WHOLE_DIGITS = 131_072;
const MAX_SCALE = 16_383;

function fitsDecimal(text: string): boolean {
  const [, , whole, fraction = "", power = "e0"] = NUMERAL.exec(text) as RegExpExecArray;
  const exponent = Number(power.slice(1));
  return whole.length + exponent <= MAX_WHOLE_DIGITS && fraction.length - exponent <= MAX_SCALE;
}

export function plainDecimal(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const { bytes } = input;
  const end = skipNumber(bytes, at);
  if (end < 0) return -1;
  // Only a very long number, or one with four digits of exponent, can pass the limits.
  const doubtful = end - at > 5 && (end - at > 10_000 || hasLongExponent(bytes, at, end));
  return doubtful && !fitsDecimal(input.text(at, end)) ? -1 : copyText(input, at, end, writer, row);
}

function hasLongExponent(bytes: Uint8Array, at: number, end: number): boolean {
  let last = end - 1;
  while (last > at && isDigit(bytes[last])) last--;
  return last > at && end - last > 4 && bytes[last] !== 0x2e;
}

const spelledDecimal = spelled("a number", (text, writer, row) => {
  const parts = NUMERAL.exec(text);
  if (!parts) return NOT_A_NUMBER;
  const [, sign, whole, fraction, power = ""] = parts;
  const number = `${sign === "-" ? sign : ""}${whole.replace(/^0+/, "") || "0"}${fraction ? `.${fraction}` : ""}${power}`;
  if (!fitsDecimal(number)) return `has more than ${MAX_WHOLE_DIGITS} digits before the point or ${MAX_SCALE} after it`;
  writer.setText(row, number);
});

export function readDecimal(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const end = plainDecimal(input, at, writer, row);
  return end >= 0 ? end : orRare(input, at, writer, row, plainDecimal, spelledDecimal);
}
