import type { Column, Values } from "../../../data/batch.ts";
import { type Digits, digitsOf } from "../../../data/read/digits.ts";
import { scaler } from "../../../data/scaled.ts";
import { type Conversion, type Rules, reasonOf, respell } from "../../sql/conversion.ts";
import { OUT_OF_RANGE } from "../../sql/times.ts";
import { type Extent, NARROW, WIDE } from "../types.ts";

const [MINUS, POINT, ZERO, NINE] = [0x2d, 0x2e, 0x30, 0x39];

const tooFine = (scale: number) =>
  `has more decimals than the ${scale} that its column keeps. Pass --round to round it`;

export function within(least: number, most: number, rules: Rules): Conversion {
  const reason = reasonOf(rules, OUT_OF_RANGE);
  return (column, length, refuse) => {
    const values = column.values as Values;
    for (let row = 0; row < length; row++)
      if ((values[row] < least || values[row] > most) && !column.gaps?.[row]) refuse(row, reason);
    return column;
  };
}

/** From a decimal's text to a whole number of units: 64 bits or, as a column of bytes, 128. */
export function scaled(size: number, scale: number, rules: Rules): Conversion {
  const convert = scaler(size, scale, !!rules.round);
  const reasons = { large: reasonOf(rules, OUT_OF_RANGE), inexact: reasonOf(rules, tooFine(scale)) };
  const step = size > NARROW ? 4 : 2;
  const one = new Int32Array(4);
  return ({ gaps, values, offsets }, length, refuse) => {
    const bounds = offsets as Int32Array;
    const words = new Int32Array(step * length);
    for (let row = 0; row < length; row++) {
      if (gaps !== undefined && gaps[row] !== 0) continue;
      const misfit = convert(values as Uint8Array, bounds[row], bounds[row + 1], one);
      if (misfit) refuse(row, reasons[misfit]);
      for (let i = 0; i < step; i++) words[step * row + i] = one[i];
    }
    if (step === 2) return { gaps, values: new BigInt64Array(words.buffer) };
    return { gaps, values: new Uint8Array(words.buffer), offsets: bounds.map((_, row) => 16 * row) };
  };
}

const digitExtent = ({ digits, exponent }: Digits): Extent => [
  Math.max(0, digits.length + exponent),
  Math.max(0, -exponent),
];

function plainText(number: Digits): string {
  const [whole, scale] = digitExtent(number);
  const all = (number.digits + "0".repeat(Math.max(0, number.exponent))).padStart(whole + scale, "0");
  return `${number.negative ? "-" : ""}${all.slice(0, whole) || "0"}${scale > 0 ? `.${all.slice(whole)}` : ""}`;
}

/** Writes out exponents, where a decimal column could hold the number, so that DuckDB's cast has only digits to read. */
export function plain(rules: Rules): Conversion {
  const rewrite = respell(rules, (text) => {
    const number = digitsOf(text) as Digits;
    const [whole, scale] = digitExtent(number);
    return whole + scale > WIDE ? text : plainText(number);
  });
  return (column, length, refuse) => {
    const text = column.values as Uint8Array;
    const bytes = Buffer.from(text.buffer, text.byteOffset, (column.offsets as Int32Array)[length]);
    return bytes.includes(0x65) || bytes.includes(0x45) ? rewrite(column, length, refuse) : column;
  };
}

/** For whole numbers beyond 64 bits, which DuckDB reads from their digits. */
export function wholeNumber(range: readonly [bigint, bigint] | undefined, rules: Rules): Conversion {
  return respell(rules, (text) => {
    const number = digitsOf(text) as Digits;
    if (number.exponent < 0 && !rules.round) return { fault: tooFine(0) };
    const [whole, fraction = "0"] = plainText({ ...number, negative: false }).split(".");
    const value = (number.negative ? -1n : 1n) * (BigInt(whole) + (fraction >= "5" ? 1n : 0n));
    return range && (value < range[0] || value > range[1]) ? { fault: OUT_OF_RANGE } : String(value);
  });
}

/** The extent of numbers that `plain` has been through. Zeros at either end do not count. */
export function measure(column: Column, length: number): Extent {
  const { gaps } = column;
  const text = column.values as Uint8Array;
  const offsets = column.offsets as Int32Array;
  let whole = 0;
  let scale = 0;
  for (let row = 0; row < length; row++) {
    if (gaps !== undefined && gaps[row] !== 0) continue;
    const end = offsets[row + 1];
    let at = offsets[row];
    while (at < end && (text[at] === MINUS || text[at] === ZERO)) at++;
    const first = at;
    let point = end;
    for (; at < end; at++) {
      if (text[at] > NINE) return [WIDE + 1, 0];
      if (text[at] === POINT) point = at;
      else if (at - point > scale && text[at] !== ZERO) scale = at - point;
    }
    whole = Math.max(whole, point - first);
  }
  return [whole, scale];
}
