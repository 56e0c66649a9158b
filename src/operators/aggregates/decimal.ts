/** The number `units / 10 ** scale`. */
export interface Decimal {
  readonly units: bigint;
  readonly scale: number;
}

/** Takes a JSON number, which is what a decimal column holds. */
export function parseDecimal(text: string): Decimal {
  const [mantissa, power = "0"] = text.split(/e/i);
  const [whole, fraction = ""] = mantissa.split(".");
  const units = BigInt(whole + fraction);
  const scale = fraction.length - Number(power);
  if (scale >= 0) return { units, scale };
  return { units: units === 0n ? 0n : units * 10n ** BigInt(-scale), scale: 0 };
}

export function decimalText({ units, scale }: Decimal): string {
  const digits = (units < 0n ? -units : units).toString().padStart(scale + 1, "0");
  return `${units < 0n ? "-" : ""}${scale === 0 ? digits : `${digits.slice(0, -scale)}.${digits.slice(-scale)}`}`;
}

function unitsAt({ units, scale }: Decimal, wanted: number): bigint {
  return wanted === scale ? units : units * 10n ** BigInt(wanted - scale);
}

export function addDecimals(a: Decimal, b: Decimal): Decimal {
  const scale = Math.max(a.scale, b.scale);
  return { units: unitsAt(a, scale) + unitsAt(b, scale), scale };
}

/** Compares two numerals. Rounding never reverses an order, so only those that give one double need their digits. */
export function compareDecimals(a: string, b: string): number {
  const [nearA, nearB] = [Number(a), Number(b)];
  if (nearA !== nearB) return nearA < nearB ? -1 : 1;
  if (a === b) return 0;
  const [x, y] = [parseDecimal(a), parseDecimal(b)];
  const scale = Math.max(x.scale, y.scale);
  return Number(unitsAt(x, scale) - unitsAt(y, scale));
}

/** How many more places a mean may have than its sum. */
const MEAN_PLACES = 16;

/** Rounds half away from zero, and adds no zeros at the end. */
export function meanOf(sum: Decimal, count: number): Decimal {
  let scale = sum.scale + MEAN_PLACES;
  const twice = (2n * unitsAt(sum, scale)) / BigInt(count);
  let units = (twice + (twice < 0n ? -1n : 1n)) / 2n;
  for (; scale > sum.scale && units % 10n === 0n; scale--) units /= 10n;
  return { units, scale };
}
