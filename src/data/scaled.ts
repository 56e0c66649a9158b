/** The most digits that 128 bits always hold. */
export const MAX_PRECISION = 38;

export type Misfit = "large" | "inexact";

const NUMERAL = /^(-?)(\d+)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/;
/** Up to the largest power by which a word can be multiplied within a safe integer. */
const POWERS = Float64Array.from({ length: 7 }, (_, power) => 10 ** power);
const WORD = 2 ** 32;

/**
 * Turns the text of decimals into the 128-bit integers of a `DECIMAL(precision, scale)`. The function that it gives
 * fills `words`, the lowest first and in two's complement, or tells why the value does not fit.
 */
export function scaler(
  precision: number,
  scale: number,
  round: boolean,
): (text: Uint8Array, start: number, end: number, words: Int32Array) => Misfit | undefined {
  const limit = 10n ** BigInt(precision);
  const wholeLimit = 10 ** (precision - scale);

  function anyNumeral(text: string, words: Int32Array): Misfit | undefined {
    const [, sign, whole, fraction = "", exponent = "0"] = NUMERAL.exec(text) as RegExpExecArray;
    const digits = (whole + fraction).replace(/^0+/, "");
    const kept = digits === "" ? 0 : digits.length + scale + Number(exponent) - fraction.length;
    if (kept > precision) return "large";
    const dropped = digits.slice(Math.max(0, kept));
    if (!round && /[1-9]/.test(dropped)) return "inexact";
    const size =
      (kept > 0 ? BigInt(digits.slice(0, kept).padEnd(kept, "0")) : 0n) + (kept >= 0 && dropped >= "5" ? 1n : 0n);
    if (size >= limit) return "large";
    for (let i = 0; i < 4; i++) words[i] = Number(BigInt.asIntN(32, (sign ? -size : size) >> BigInt(32 * i)));
  }

  return (text, start, end, words) => {
    const negative = text[start] === 0x2d;
    let digits = 0;
    let whole = 0;
    let point = -1;
    let at = negative ? start + 1 : start;
    for (; at < end && text[at] <= 0x39; at++) {
      if (text[at] === 0x2e) point = at;
      else digits = digits * 10 + (text[at] - 0x30);
      if (point < 0) whole = digits;
    }
    let shift = point < 0 ? scale : scale - (end - point - 1);
    if (at < end || end - start > 15 || shift < 0 || whole >= wholeLimit) {
      return anyNumeral(Buffer.from(text.buffer, text.byteOffset + start, end - start).toString("latin1"), words);
    }
    if (negative) digits = -digits;
    let b = Math.floor(digits / WORD);
    let a = digits - b * WORD;
    let c = 0;
    let d = 0;
    // Carries are rounded down, so a negative number borrows its way to two's complement.
    do {
      const factor = POWERS[Math.min(shift, 6)];
      a *= factor;
      b = b * factor + Math.floor(a / WORD);
      c = c * factor + Math.floor(b / WORD);
      d = d * factor + Math.floor(c / WORD);
      a >>>= 0;
      b >>>= 0;
      c >>>= 0;
      shift -= 6;
    } while (shift > 0);
    words[0] = a;
    words[1] = b;
    words[2] = c;
    words[3] = d;
    return undefined;
  };
}
