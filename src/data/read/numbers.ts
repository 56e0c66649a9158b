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

/** How many of a little-endian word's bytes are digits before the first that is not. */
const leadingDigits = (word: number): number => {
  const marks = ((word ^ 0x30303030) | ((word ^ 0x30303030) + 0x76767676)) & 0x80808080;
  return (32 - Math.clz32((marks - 1) & ~marks)) >> 3;
};

/** The number that a word's first one to four digits spell. */
const valueOfDigits = (word: number, count: number): number => {
  const digits = (word & 0x0f0f0f0f) << (32 - (count << 3));
  const pairs = (Math.imul(digits, 10) + (digits >> 8)) & 0x00ff00ff;
  return Math.imul(pairs, 0x00640001) >>> 16;
};

const SMALL_POWERS = Int32Array.of(1, 10, 100, 1000, 10_000);

/** Reads a JSON integer into a slot of 4 or 8 bytes. Digits are taken four at a time, which saves branches. */
const scanInteger = (input: Input, at: number, writer: ColumnWriter, row: number, width: number): number => {
  const { view } = input;
  let word = view.getInt32(at, true);
  const sign = (word & 0xff) === 0x2d ? -1 : 0;
  const first = (at - sign) | 0;
  if (sign !== 0) word = view.getInt32(first, true);
  let count = leadingDigits(word);
  if (count === 0 || ((word & 0xff) === 0x30 && count > 1)) return -1;
  let value = valueOfDigits(word, count);
  let end = (first + count) | 0;
  // `value` keeps the low 32 bits exactly, and this the size.
  let near = value;
  while (count === 4) {
    word = view.getInt32(end, true);
    count = leadingDigits(word);
    if (count === 0) break;
    const digits = valueOfDigits(word, count);
    value = (Math.imul(value, SMALL_POWERS[count]) + digits) | 0;
    near = near * POWERS[count] + digits;
    end = (end + count) | 0;
  }
  const next = (word >> (count << 3)) & 0xff;
  if (next === 0x2e || (next | 0x20) === 0x65) return -1;
  value = ((value ^ sign) - sign) | 0;
  if (((end - first) | 0) > 9) return putLong(writer, row, width, value, (sign | 1) * near) ? end : -1;
  const out = Math.imul(row, width);
  writer.view.setInt32(out, value, true);
  if (width === 8) writer.view.setInt32((out + 4) | 0, value >> 31, true);
  return end;
};

function putLong(writer: ColumnWriter, row: number, width: number, low: number, near: number): boolean {
  if (width === 8) return writer.setNear(row, low, near);
  writer.view.setInt32(row * 4, low, true);
  return low === near;
}

const plainInt32: Reader = (input, at, writer, row) => scanInteger(input, at, writer, row, 4);
export const plainInt64: Reader = (input, at, writer, row) => scanInteger(input, at, writer, row, 8);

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
  const end = scanInteger(input, at, writer, row, 4);
  return end >= 0 ? end : orRare(input, at, writer, row, plainInt32, spelledInt32);
}

export function readInt64(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const end = scanInteger(input, at, writer, row, 8);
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
export const MAX_WHOLE_DIGITS = 131_072;
export const MAX_SCALE = 16_383;

function fitsDecimal(text: string): boolean {
  const [, , whole, fraction = "", power = "e0"] = NUMERAL.exec(text) as RegExpExecArray;
  const exponent = Number(power.slice(1));
  return whole.length + exponent <= MAX_WHOLE_DIGITS && fraction.length - exponent <= MAX_SCALE;
}

/** The end of the digits from `at` on. */
const digitsEnd = (view: DataView, at: number): number => {
  for (let count = 4; count === 4; at = (at + count) | 0) count = leadingDigits(view.getInt32(at, true));
  return at;
};

export function plainDecimal(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const { bytes, view } = input;
  const first = bytes[at] === 0x2d ? at + 1 : at;
  const point = digitsEnd(view, first);
  if (point === first || (bytes[first] === 0x30 && point > first + 1)) return -1;
  let end = bytes[point] === 0x2e ? digitsEnd(view, point + 1) : point;
  if (end === point + 1) return -1;
  if ((bytes[end] | 0x20) === 0x65 || end - at > 10_000) {
    const mantissa = end;
    end = skipNumber(bytes, at);
    // Only a very long number, or one with a long exponent, can pass the limits.
    if (end < 0 || ((end - mantissa > 4 || end - at > 10_000) && !fitsDecimal(input.text(at, end)))) return -1;
  }
  return copyText(input, at, end, writer, row);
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
