import type { Column, Values } from "../../../data/batch.ts";
import { type Digits, digitsOf, integerOf } from "../../../data/read/digits.ts";
import { textReader } from "../../../data/values.ts";
import { type Conversion, type Rules, reasonOf, respell } from "../../sql/conversion.ts";
import { OUT_OF_RANGE } from "../../sql/times.ts";
import { type Extent, WIDE } from "../types.ts";

/** A double holds every whole number of this many digits. */
const EXACT_DIGITS = 15;
const POWERS = Float64Array.from({ length: EXACT_DIGITS + 1 }, (_, power) => Number(`1e${power}`));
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

/** A number such as a price, in units of its last place. NaN for one that needs more care. */
function shortUnits(text: Uint8Array, at: number, end: number, scale: number): number {
  const negative = text[at] === MINUS;
  let units = 0;
  let places = 0;
  for (let i = negative ? at + 1 : at; i < end; i++) {
    if (text[i] === POINT) places = end - i - 1;
    else if (text[i] > NINE) return Number.NaN;
    else units = 10 * units + (text[i] - ZERO);
  }
  if (places > scale || scale - places > EXACT_DIGITS) return Number.NaN;
  units *= POWERS[scale - places];
  return units >= POWERS[EXACT_DIGITS] ? Number.NaN : negative ? -units : units;
}

export interface Scaling {
  readonly scale: number;
  /** In units of the last place. */
  readonly least: bigint;
  readonly most: bigint;
  /** 128 bits, as a column of 16 bytes a row, and not 64. */
  readonly wide: boolean;
}

/** From a decimal's text to a whole number of units. */
export function scaled({ scale, least, most, wide }: Scaling, rules: Rules): Conversion {
  const read = textReader();
  const [low, high, step] = [Number(least), Number(most), wide ? 4 : 2];
  return (column, length, refuse) => {
    const { gaps } = column;
    const offsets = column.offsets as Int32Array;
    const longs = new BigInt64Array((step / 2) * length);
    const words = new Int32Array(longs.buffer);
    for (let row = 0, at = 0; row < length; row++, at += step) {
      if (gaps !== undefined && gaps[row] !== 0) continue;
      const short = shortUnits(column.values as Uint8Array, offsets[row], offsets[row + 1], scale);
      if (short >= low && short <= high) {
        words[at] = short;
        words[at + 1] = Math.floor(short / 2 ** 32);
        if (wide && short < 0) words.fill(-1, at + 2, at + 4);
        continue;
      }
      const number = digitsOf(read(column, row)) as Digits;
      const units = integerOf(number, scale, "nearest");
      if (units === undefined || units < least || units > most) refuse(row, reasonOf(rules, OUT_OF_RANGE));
      else if (number.exponent < -scale && !rules.round) refuse(row, reasonOf(rules, tooFine(scale)));
      else longs.set(wide ? [units, units >> 64n] : [units], at / 2);
    }
    if (!wide) return { gaps, values: longs };
    const bounds = Int32Array.from({ length: length + 1 }, (_, row) => 16 * row);
    return { gaps, values: new Uint8Array(longs.buffer), offsets: bounds };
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

/** For a column of whole numbers of any size. */
export function wholeNumber(rules: Rules): Conversion {
  return respell(rules, (text) => {
    const number = digitsOf(text) as Digits;
    if (number.exponent < 0 && !rules.round) return { fault: tooFine(0) };
    const [whole, fraction = "0"] = plainText({ ...number, negative: false }).split(".");
    return String((number.negative ? -1n : 1n) * (BigInt(whole) + (fraction >= "5" ? 1n : 0n)));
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
