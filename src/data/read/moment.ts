import { dayOf, NO_DAY } from "../calendar.ts";
import type { Input } from "./input.ts";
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

/** Four digits in a little-endian word as two numbers, in the low and the high half. Negative if they are not digits. */
const pairs = (word: number): number => {
  const digits = word ^ 0x30303030;
  if (((digits | (digits + 0x76767676)) & 0x80808080) !== 0) return -1;
  return (Math.imul(digits, 10) + (digits >> 8)) & 0x00ff00ff;
};

/** Two digits as a number, or a number too large for any part of a time. */
const pair = (view: DataView, at: number): number => pairs(view.getUint16(at, true) | 0x30300000) & 0xff;

function scanFraction(bytes: Uint8Array, first: number, moment: Moment): number {
  let at = first;
  let micro = 0;
  let digit = bytes[at] ^ 0x30;
  for (let place = 0; place < 6; place++) {
    micro = Math.imul(micro, 10);
    if (digit > 9) continue;
    micro = (micro + digit) | 0;
    digit = bytes[++at] ^ 0x30;
  }
  moment.micro = micro;
  for (; digit <= 9; digit = bytes[++at] ^ 0x30) if (digit !== 0) moment.cut = true;
  return at === first ? -1 : at;
}

/** Reads `HH:MM`, then any seconds and fraction. Gives the end, or -1. */
export function scanClock(input: Input, at: number, moment: Moment): number {
  const { view } = input;
  const head = view.getInt32(at, true);
  const tail = view.getInt32((at + 4) | 0, true);
  const clock = pairs((head & 0xffff) | ((head >>> 24) << 16) | (tail << 24));
  if (clock < 0 || (head & 0xff0000) !== 0x3a0000 || (clock & 0xff) > 23 || clock >> 16 > 59) return -1;
  const whole = (Math.imul(clock & 0xff, 3600) + Math.imul(clock >> 16, 60)) | 0;
  moment.second = whole;
  moment.micro = 0;
  if ((tail & 0xff00) !== 0x3a00) return at + 5;
  const second = pairs((tail >>> 16) | 0x30300000) & 0xff;
  if (second > 59) return -1;
  moment.second = (whole + second) | 0;
  const next = view.getUint8((at + 8) | 0);
  return next === 0x2e || next === 0x2c ? scanFraction(input.bytes, at + 9, moment) : at + 8;
}

function scanOffset({ bytes, view }: Input, at: number, moment: Moment): number {
  const sign = bytes[at];
  const hours = pair(view, at + 1);
  const end = bytes[at + 3] === 0x3a ? at + 6 : isDigit(bytes[at + 3]) ? at + 5 : at + 3;
  const minutes = end === at + 3 ? 0 : pair(view, end - 2);
  if ((sign !== 0x2b && sign !== 0x2d) || hours > 23 || minutes > 59) return -1;
  const offset = hours * 3600 + minutes * 60;
  moment.offset = sign === 0x2b ? offset : 0 - offset;
  return end;
}

/** Reads a JSON string in the extended form of ISO 8601: a date, then any time, then any offset. Gives its end, or -1. */
export function scanIso(input: Input, at: number, moment: Moment): number {
  const { bytes, view } = input;
  const middle = view.getInt32((at + 5) | 0, true);
  const rest = view.getInt32((at + 9) | 0, true);
  if (bytes[at] !== 0x22 || (middle & 0xff0000ff) !== 0x2d00002d) return -1;
  const year = pairs(view.getInt32((at + 1) | 0, true));
  const date = pairs(((middle >> 8) & 0xffff) | (rest << 16));
  if ((year | date) < 0) return -1;
  moment.day = dayOf((year & 0xff) * 100 + (year >> 16), date & 0xff, date >> 16);
  if (moment.day === NO_DAY) return -1;
  moment.offset = 0;
  moment.zoned = false;
  moment.cut = false;
  const separator = (rest >> 16) & 0xff;
  moment.timed = separator !== 0x22;
  if (separator === 0x22) {
    moment.second = 0;
    moment.micro = 0;
    return at + 12;
  }
  at = separator === 0x54 || separator === 0x20 ? scanClock(input, at + 12, moment) : -1;
  if (at < 0) return -1;
  const zone = bytes[at];
  if (zone === 0x22) return at + 1;
  moment.zoned = true;
  at = zone === 0x5a ? at + 1 : scanOffset(input, at, moment);
  return at >= 0 && bytes[at] === 0x22 ? at + 1 : -1;
}
