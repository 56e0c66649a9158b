import { dayOf, NO_DAY } from "../calendar.ts";
import { isDigit } from "./syntax.ts";

/** A date or a time as it was written. */
export class Moment {
  day = 0;
  /** Since midnight. */
  second = 0;
  micro = 0;
  /** Seconds ahead of UTC. Zero unless `zoned`. */
  offset = 0;
  timed = false;
  zoned = false;
  /** Whether there were digits past the microsecond, other than zeros. */
  cut = false;
}

/** Two digits as a number, or a number too large for any part of a date. */
function pair(bytes: Uint8Array, at: number): number {
  const tens = bytes[at] - 0x30;
  const ones = bytes[at + 1] - 0x30;
  return tens >>> 0 < 10 && ones >>> 0 < 10 ? tens * 10 + ones : 10_000;
}

const MICRO_SCALES = new Int32Array([1_000_000, 100_000, 10_000, 1000, 100, 10, 1]);

function scanFraction(bytes: Uint8Array, first: number, moment: Moment): number {
  let at = first;
  let micro = 0;
  for (; at < first + 6 && isDigit(bytes[at]); at++) micro = (Math.imul(micro, 10) + bytes[at] - 0x30) | 0;
  moment.micro = Math.imul(micro, MICRO_SCALES[at - first]);
  for (; isDigit(bytes[at]); at++) if (bytes[at] !== 0x30) moment.cut = true;
  return at === first ? -1 : at;
}

/** Reads `HH:MM`, then any seconds and fraction. Gives the end, or -1. */
export function scanClock(bytes: Uint8Array, at: number, moment: Moment): number {
  const hour = pair(bytes, at);
  const minute = pair(bytes, at + 3);
  if (hour > 23 || bytes[at + 2] !== 0x3a || minute > 59) return -1;
  const second = bytes[at + 5] === 0x3a ? pair(bytes, at + 6) : -1;
  if (second > 59) return -1;
  moment.second = hour * 3600 + minute * 60 + Math.max(second, 0);
  moment.micro = 0;
  if (second < 0) return at + 5;
  return bytes[at + 8] === 0x2e || bytes[at + 8] === 0x2c ? scanFraction(bytes, at + 9, moment) : at + 8;
}

function scanOffset(bytes: Uint8Array, at: number, moment: Moment): number {
  const sign = bytes[at];
  const hours = pair(bytes, at + 1);
  const end = bytes[at + 3] === 0x3a ? at + 6 : isDigit(bytes[at + 3]) ? at + 5 : at + 3;
  const minutes = end === at + 3 ? 0 : pair(bytes, end - 2);
  if ((sign !== 0x2b && sign !== 0x2d) || hours > 23 || minutes > 59) return -1;
  const offset = hours * 3600 + minutes * 60;
  moment.offset = sign === 0x2b ? offset : 0 - offset;
  return end;
}

/** Reads a JSON string in the extended form of ISO 8601: a date, then any time, then any offset. Gives its end, or -1. */
export function scanIso(bytes: Uint8Array, at: number, moment: Moment): number {
  if (bytes[at] !== 0x22 || bytes[at + 5] !== 0x2d || bytes[at + 8] !== 0x2d) return -1;
  moment.day = dayOf(pair(bytes, at + 1) * 100 + pair(bytes, at + 3), pair(bytes, at + 6), pair(bytes, at + 9));
  if (moment.day === NO_DAY) return -1;
  moment.offset = 0;
  moment.zoned = false;
  moment.cut = false;
  const separator = bytes[at + 11];
  moment.timed = separator !== 0x22;
  if (separator === 0x22) {
    moment.second = 0;
    moment.micro = 0;
    return at + 12;
  }
  at = separator === 0x54 || separator === 0x20 ? scanClock(bytes, at + 12, moment) : -1;
  if (at < 0) return -1;
  if (bytes[at] === 0x22) return at + 1;
  moment.zoned = true;
  at = bytes[at] === 0x5a ? at + 1 : scanOffset(bytes, at, moment);
  return at >= 0 && bytes[at] === 0x22 ? at + 1 : -1;
}
