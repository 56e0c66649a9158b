import { allocate, viewOf } from "../../../data/buffers.ts";
import { type Conversion, type Rules, reasonOf } from "../../sql/conversion.ts";

const MAX_WHOLE_DIGITS = 131_072;
const MAX_SCALE = 16_383;
const NEGATIVE = 0x4000 << 16;
const HEADER_BYTES = 8;
const POWERS = Int32Array.of(1, 10, 100, 1000, 10_000);

const TOO_LONG = -1;
const TOO_LARGE = -2;
const TOO_FINE = -3;

/** A column takes numbers below 10 to the power `whole`, whose last digit has at least the power `lowest`. */
interface Limits {
  readonly whole: number;
  readonly lowest: number;
}

/** Writes a number such as a price, and gives its end, or -1 for any other and for one that may not fit. */
function writeShort(text: Uint8Array, at: number, end: number, view: DataView, out: number, limits: Limits): number {
  const sign = text[at] === 0x2d ? NEGATIVE : 0;
  if (sign !== 0) at++;
  const start = at;
  let units = 0;
  let fraction = 0;
  for (; at < end && (text[at] - 0x30) >>> 0 < 10; at++) units = (Math.imul(units, 10) + text[at] - 0x30) | 0;
  if (at - start > 8 || at - start > limits.whole) return -1;
  const places = at < end ? end - at - 1 : 0;
  if (places > 4 || -places < limits.lowest || (at < end && text[at] !== 0x2e)) return -1;
  for (at++; at < end; at++) {
    if (text[at] > 0x39) return -1;
    fraction = (Math.imul(fraction, 10) + text[at] - 0x30) | 0;
  }
  // The server drops digits that are zero at either end, and the sign of a zero.
  const weight = units >= 10_000 ? 1 : 0;
  const high = (units / 10_000) | 0;
  view.setInt32(out, ((2 + weight) << 16) | weight);
  view.setInt32(out + 4, sign | places);
  view.setInt16(out + HEADER_BYTES, high);
  out += HEADER_BYTES + 2 * weight;
  view.setInt32(out, ((units - high * 10_000) << 16) | (fraction * POWERS[4 - places]));
  return out + 4;
}

function exponentOf(text: Uint8Array, at: number, end: number): number {
  const sign = text[at] === 0x2d ? -1 : 1;
  let value = 0;
  for (; at < end; at++) if (text[at] >= 0x30) value = Math.min(value * 10 + text[at] - 0x30, 100_000_000);
  return (sign * value) | 0;
}

/** Writes any number, and gives its end or its fault. */
function writeAny(text: Uint8Array, start: number, end: number, view: DataView, out: number, limits: Limits): number {
  // The places of the point, and of the first and last digits that are not zero.
  let point = -1;
  let first = -1;
  let last = -1;
  let at = start;
  for (; at < end && text[at] <= 0x39; at++) {
    if (text[at] > 0x30) {
      if (first < 0) first = at;
      last = at;
    } else if (text[at] === 0x2e) point = at;
  }
  const exponent = at < end ? exponentOf(text, at + 1, end) : 0;
  const shown = Math.max(0, (point < 0 ? 0 : at - point - 1) - exponent);
  if (shown > MAX_SCALE) return TOO_LONG;
  view.setInt32(out, 0);
  view.setInt32(out + 4, (text[start] === 0x2d ? NEGATIVE : 0) | shown);
  if (first < 0) return out + HEADER_BYTES;

  if (point < 0) point = at;
  const top = exponent + point - first - (first < point ? 1 : 0);
  const bottom = exponent + point - last - (last < point ? 1 : 0);
  if (top >= limits.whole) return TOO_LARGE;
  if (bottom < limits.lowest) return TOO_FINE;
  view.setInt32(out, (((top >> 2) - (bottom >> 2) + 1) << 16) | ((top >> 2) & 0xffff));
  out += HEADER_BYTES;
  for (let i = first, power = top, digit = 0; i <= last; i++) {
    if (i === point) continue;
    digit += (text[i] - 0x30) * POWERS[power & 3];
    if ((power-- & 3) !== 0 && i < last) continue;
    view.setUint16(out, digit);
    out += 2;
    digit = 0;
  }
  return out;
}

/**
 * From JSON numbers to binary `numeric`: a count of base-10,000 digits, the power of the first, a sign, the
 * decimals to show, and the digits. Rounding, where it is allowed, is left to the assignment in the swap.
 */
export function numeric(modifier: number, rules: Rules): Conversion {
  const limited = modifier >= 0;
  const scale = (((modifier - 4) & 0x7ff) ^ 1024) - 1024;
  const whole = limited ? ((modifier - 4) >> 16) - scale : MAX_WHOLE_DIGITS;
  const limits = { whole, lowest: limited && !rules.round ? 0 - scale : -MAX_SCALE };
  const faults: Readonly<Record<number, string>> = {
    [TOO_LONG]: `has more than ${MAX_SCALE} digits after the point`,
    [TOO_LARGE]: `is too large for its column, which takes numbers below 1e${whole}`,
    [TOO_FINE]: `has more decimals than the ${scale} that its column keeps. Pass --round to round it`,
  };

  return (column, length, refuse) => {
    const { gaps } = column;
    const text = column.values as Uint8Array;
    const from = column.offsets as Int32Array;
    const values = allocate((HEADER_BYTES + 4) * length + (from[length] >> 1) + 2);
    const view = viewOf(values);
    const offsets = new Int32Array(length + 1);
    for (let row = 0, out = 0; row < length; offsets[++row] = out) {
      if (gaps !== undefined && gaps[row] !== 0) continue;
      let end = writeShort(text, from[row], from[row + 1], view, out, limits);
      if (end < 0) end = writeAny(text, from[row], from[row + 1], view, out, limits);
      if (end < 0) refuse(row, reasonOf(rules, faults[end]));
      else out = end;
    }
    return { gaps, values, offsets };
  };
}
