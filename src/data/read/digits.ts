/** A number as `digits` times ten to the `exponent`. The digits have no zero at either end, so zero has none. */
export interface Digits {
  readonly negative: boolean;
  readonly digits: string;
  readonly exponent: number;
}

/** Wider than JSON: it takes +5, 007, .5 and 5. as well. */
export const NUMERAL = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?([eE][+-]?\d+)?$/;

export function digitsOf(text: string): Digits | undefined {
  const parts = NUMERAL.exec(text);
  if (!parts) return undefined;
  const [, sign, whole, fraction = "", power = "e0"] = parts;
  const all = whole + fraction;
  let start = 0;
  let end = all.length;
  while (start < end && all[start] === "0") start++;
  while (start < end && all[end - 1] === "0") end--;
  const exponent = start === end ? 0 : Number(power.slice(1)) + whole.length - end;
  return { negative: sign === "-", digits: all.slice(start, end), exponent };
}

/** More than any integer that is stored has. It bounds the work for a number such as 1e999999999. */
const MAX_WHOLE_DIGITS = 30;

/** The number times ten to the `shift`, as an integer. `nearest` takes halves away from zero. Undefined if huge. */
export function integerOf(number: Digits, shift: number, rounding: "nearest" | "floor"): bigint | undefined {
  const { negative, digits } = number;
  const length = digits.length + number.exponent + shift;
  if (length > MAX_WHOLE_DIGITS) return undefined;
  const whole = length > 0 ? BigInt(digits.slice(0, length).padEnd(length, "0")) : 0n;
  const inexact = digits.length > Math.max(length, 0);
  const away = inexact && (rounding === "floor" ? negative : length >= 0 && digits[length] >= "5");
  return (negative ? -1n : 1n) * (away ? whole + 1n : whole);
}

/** No number halfway between two float32 values has more digits. */
const MAX_HALFWAY_DIGITS = 160;

/** Whether a double lies exactly between two float32 values, where rounding it again could go the wrong way. */
export function isHalfway(value: number): boolean {
  const near = Math.fround(value);
  const far = 2 * value - near;
  return near !== value && Math.fround(far) === far;
}

/** The float32 that is nearest to a number, given the double that is. */
export function nearestFloat32(number: Digits, double: number): number {
  const size = Math.abs(double);
  if (!isHalfway(size) || size >= 2 ** 128) return Math.fround(double);
  const kept = number.digits.slice(0, MAX_HALFWAY_DIGITS);
  const exponent = number.exponent + number.digits.length - kept.length;
  const exact = BigInt(kept) * 10n ** BigInt(Math.max(exponent, 0)) * 2n ** 150n;
  const halfway = BigInt(size * 2 ** 150) * 10n ** BigInt(Math.max(-exponent, 0));
  if (exact === halfway && kept === number.digits) return Math.fround(double);
  return Math.fround(double * (exact < halfway ? 1 - 2 ** -30 : 1 + 2 ** -30));
}
