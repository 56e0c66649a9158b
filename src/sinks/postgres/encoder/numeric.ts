import { allocate, type Conversion, type Rules, reasonOf, viewOf } from "./conversion.ts";

const MAX_WHOLE_DIGITS = 131_072;
const MAX_SCALE = 16_383;
const NEGATIVE = 0x4000;
const HEADER_BYTES = 8;
const POWERS = Int32Array.of(1, 10, 100, 1000);

function exponentOf(text: Uint8Array, at: number, end: number): number {
  const sign = text[at] === 0x2d ? -1 : 1;
  let value = 0;
  for (; at < end; at++) if (text[at] >= 0x30) value = Math.min(value * 10 + text[at] - 0x30, 100_000_000);
  return sign * value;
}

/**
 * From JSON numbers to binary `numeric`: a count of base-10,000 digits, the power of the first, a sign, the
 * decimals to show, and the digits. Rounding, where it is allowed, is left to the assignment in the swap.
 */
export function numeric(modifier: number, rules: Rules): Conversion {
  const limited = modifier >= 0;
  const scale = (((modifier - 4) & 0x7ff) ^ 1024) - 1024;
  const whole = limited ? ((modifier - 4) >> 16) - scale : MAX_WHOLE_DIGITS;
  const lowest = limited && !rules.round ? -scale : -MAX_SCALE;
  const tooLarge = reasonOf(rules, `is too large for its column, which takes numbers below 1e${whole}`);
  const tooFine = reasonOf(
    rules,
    `has more decimals than the ${scale} that its column keeps. Pass --round to round it`,
  );
  const tooLong = reasonOf(rules, `has more than ${MAX_SCALE} digits after the point`);

  return (column, length, refuse) => {
    const { gaps } = column;
    const text = column.values as Uint8Array;
    const from = column.offsets as Int32Array;
    const values = allocate((HEADER_BYTES + 4) * length + (from[length] >> 1) + 2);
    const view = viewOf(values);
    const offsets = new Int32Array(length + 1);
    let out = 0;
    for (let row = 0; row < length; offsets[++row] = out) {
      if (gaps !== undefined && gaps[row] !== 0) continue;
      const end = from[row + 1];
      // The places of the point, and of the first and last digits that are not zero.
      let point = -1;
      let first = -1;
      let last = -1;
      let at = from[row];
      for (; at < end; at++) {
        const byte = text[at];
        if (byte > 0x39) break;
        if (byte > 0x30) {
          if (first < 0) first = at;
          last = at;
        } else if (byte === 0x2e) point = at;
      }
      const exponent = at < end ? exponentOf(text, at + 1, end) : 0;
      const shown = Math.max(0, (point < 0 ? 0 : at - point - 1) - exponent);
      if (point < 0) point = at;
      const top = first < 0 ? 0 : exponent + point - first - (first < point ? 1 : 0);
      const bottom = first < 0 ? 0 : exponent + point - last - (last < point ? 1 : 0);
      if (shown > MAX_SCALE || (first >= 0 && (top >= whole || bottom < lowest))) {
        refuse(row, shown > MAX_SCALE ? tooLong : top >= whole ? tooLarge : tooFine);
        continue;
      }
      const count = first < 0 ? 0 : (top >> 2) - (bottom >> 2) + 1;
      view.setInt32(out, (count << 16) | ((top >> 2) & 0xffff));
      view.setInt32(out + 4, (first >= 0 && text[from[row]] === 0x2d ? NEGATIVE << 16 : 0) | shown);
      out += HEADER_BYTES;
      if (first < 0) continue;
      for (let i = first, power = top, digit = 0; i <= last; i++) {
        if (i === point) continue;
        digit += (text[i] - 0x30) * POWERS[power & 3];
        if ((power-- & 3) !== 0 && i < last) continue;
        view.setUint16(out, digit);
        out += 2;
        digit = 0;
      }
    }
    return { gaps, values, offsets };
  };
}
