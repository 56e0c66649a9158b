export const DAY_SECONDS = 86_400;
export const DAY_MICROS = 86_400_000_000n;

/** The days from 0001-01-01 to 9999-12-31. */
export const FIRST_DAY = -719_162;
export const LAST_DAY = 2_932_896;

const DAYS_BEFORE = new Int32Array([0, 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365]);

/** What `dayOf` gives for a date that does not exist. */
export const NO_DAY = -(2 ** 30);

/** Days since 1970 in the Gregorian calendar, for the years 1 to 9999. */
export function dayOf(year: number, month: number, day: number): number {
  if (year < 1 || year > 9999 || month < 1 || month > 12 || day < 1) return NO_DAY;
  const leap = (year & 3) === 0 && (year % 100 !== 0 || year % 400 === 0) ? 1 : 0;
  if (day > DAYS_BEFORE[month + 1] - DAYS_BEFORE[month] + (month === 2 ? leap : 0)) return NO_DAY;
  const past = year - 1;
  const centuries = (past / 100) | 0;
  const years = past * 365 + (past >> 2) - centuries + (centuries >> 2);
  return FIRST_DAY + years + DAYS_BEFORE[month] + (month > 2 ? leap : 0) + day - 1;
}

/** Divides towards the past. */
export function floorDivide(value: bigint, by: bigint): bigint {
  return value / by - (value % by < 0n ? 1n : 0n);
}

/** Rows mostly share a few days, and `Date` is slow to print. */
const dayTexts = new Map<number, string>();
const KEPT_DAYS = 32_768;

/** `YYYY-MM-DD`. */
export function dateText(day: number): string {
  let text = dayTexts.get(day);
  if (text === undefined) {
    if (dayTexts.size === KEPT_DAYS) dayTexts.clear();
    text = new Date(day * DAY_SECONDS * 1000).toISOString().slice(0, -14);
    dayTexts.set(day, text);
  }
  return text;
}

const two = (value: number) => (value < 10 ? `0${value}` : `${value}`);

/** `HH:MM:SS`, and as many digits of a fraction as it has. */
export function timeText(micros: number): string {
  const seconds = Math.floor(micros / 1e6);
  const clock = `${two(Math.floor(seconds / 3600))}:${two(Math.floor(seconds / 60) % 60)}:${two(seconds % 60)}`;
  const fraction = micros - seconds * 1e6;
  return fraction === 0 ? clock : `${clock}.${String(fraction).padStart(6, "0").replace(/0+$/, "")}`;
}

/** `YYYY-MM-DDTHH:MM:SS` and any fraction, with no zone. */
export function timestampText(micros: bigint): string {
  const day = floorDivide(micros, DAY_MICROS);
  return `${dateText(Number(day))}T${timeText(Number(micros - day * DAY_MICROS))}`;
}
