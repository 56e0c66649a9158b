import { DAY_MICROS, DAY_SECONDS, FIRST_DAY, floorDivide, LAST_DAY } from "../calendar.ts";
import type { ColumnWriter } from "../writer.ts";
import { parseClock, parseMoment } from "./dates.ts";
import { type Digits, digitsOf, integerOf } from "./digits.ts";
import type { Input, Reader } from "./input.ts";
import { Moment, scanClock, scanIso } from "./moment.ts";
import { plainInt64 } from "./numbers.ts";
import { spelled } from "./spelled.ts";
import { isDigit } from "./syntax.ts";

/** The value at hand. Readers are synchronous, so one serves them all. */
const moment = new Moment();

/** Stores `moment`, or says what is wrong. */
type Store = (input: Input, writer: ColumnWriter, row: number) => string | undefined;

const NEEDS_UNIT = "is a number, and its unit as a time is unknown. Pass --epoch-unit s, ms, us or ns";

/** The places that the point moves to give microseconds. */
function shiftOf(unit: string): number {
  return unit === "ms" ? 3 : unit === "s" ? 6 : unit === "us" ? 0 : -3;
}

function put(writer: ColumnWriter, row: number, offset: number): undefined {
  writer.setScaled(row, moment.day * 86_400 + moment.second - offset, 1e6, moment.micro);
}

/** How far the clock that `moment` was read from is ahead of the clock in `--time-zone`, if both are known. */
function aheadOfZone(input: Input): number {
  if (!moment.zoned || !input.zone) return 0;
  return moment.offset - input.zone.offsetAt(moment.day * DAY_SECONDS + moment.second - moment.offset);
}

const storeTimestamp: Store = (input, writer, row) => {
  if (moment.zoned) return put(writer, row, moment.offset);
  if (!input.zone) return "is a time with no zone. Pass --time-zone to say which, such as UTC or Europe/Berlin";
  const offset = input.zone.offsetOfWall(moment.day * DAY_SECONDS + moment.second);
  if (typeof offset === "number") return put(writer, row, offset);
  return `is a time that the clocks in ${input.options.timeZone} ${offset}. Send it with its offset`;
};

const storeLocal: Store = (input, writer, row) => {
  if (!moment.zoned || input.zone) return put(writer, row, aheadOfZone(input));
  return "has a zone, which its column cannot keep. Pass --time-zone to store the time on that zone's clocks";
};

const storeDate: Store = (input, writer, row) => {
  const second = moment.second - aheadOfZone(input);
  if ((second % DAY_SECONDS !== 0 || moment.micro !== 0) && !input.options.round) {
    return "has a time of day, which a date cannot keep. Pass --round to drop it";
  }
  writer.view.setInt32(row * 4, moment.day + Math.floor(second / DAY_SECONDS), true);
};

function parseEpoch(number: Digits, input: Input, writer: ColumnWriter): string | undefined {
  if (!input.options.epochUnit) return NEEDS_UNIT;
  const micros = integerOf(number, shiftOf(input.options.epochUnit), "floor");
  const day = micros === undefined ? Infinity : Number(floorDivide(micros, DAY_MICROS));
  if (micros === undefined || day < FIRST_DAY || day > LAST_DAY) {
    return "is a time outside the years 1 to 9999. Check --epoch-unit";
  }
  const rest = Number(micros - BigInt(day) * DAY_MICROS);
  moment.day = day;
  moment.second = Math.floor(rest / 1e6) | 0;
  moment.micro = (rest % 1e6) | 0;
  moment.offset = 0;
  moment.zoned = epochIsZoned(input, writer);
}

/** A count since 1970 names no zone that could be lost: with none given, a wall clock shows it in UTC. */
function epochIsZoned(input: Input, writer: ColumnWriter): boolean {
  return input.zone !== undefined || writer.field.type.kind === "timestamp";
}

/** Reads a count since 1970 with no sign or exponent, up to the year 2255, where a double still holds it. */
function scanEpoch(input: Input, at: number, writer: ColumnWriter): number {
  const { bytes, options } = input;
  if (!options.epochUnit || bytes[at] === 0x30) return -1;
  let point = at;
  while (isDigit(bytes[point])) point++;
  let end = point;
  if (bytes[point] === 0x2e) for (end++; isDigit(bytes[end]); ) end++;
  if (point === at || end === point + 1 || (bytes[end] | 0x20) === 0x65) return -1;
  const shift = shiftOf(options.epochUnit);
  let micros = 0;
  for (let i = at; i < point + Math.min(shift, 0); i++) micros = micros * 10 + (bytes[i] - 0x30);
  for (let i = point + 1; i <= point + shift; i++) micros = micros * 10 + (i < end ? bytes[i] - 0x30 : 0);
  if (micros >= 2 ** 53) return -1;
  // Just below a whole second, the quotient can round up to it.
  let seconds = Math.floor(micros / 1e6);
  if (seconds * 1e6 > micros) seconds--;
  moment.day = (seconds / DAY_SECONDS) | 0;
  moment.second = (seconds - moment.day * DAY_SECONDS) | 0;
  moment.micro = (micros - seconds * 1e6) | 0;
  moment.offset = 0;
  moment.zoned = epochIsZoned(input, writer);
  return end;
}

/** Reads every spelling. */
function anyMoment(what: string, store: Store): Reader {
  const rare = spelled(what, (text, writer, row, input, quoted) => {
    const isBasicDate = quoted && text.length === 8 && !input.options.epochUnit;
    const number = isBasicDate ? undefined : digitsOf(text);
    const fault = number ? parseEpoch(number, input, writer) : parseMoment(text, input.options.dateFormat, moment);
    return fault ?? store(input, writer, row);
  });
  return (input, at, writer, row) => {
    const end = input.bytes[at] === 0x22 ? scanIso(input, at, moment) : scanEpoch(input, at, writer);
    if (end < 0) return rare(input, at, writer, row);
    const fault = store(input, writer, row);
    return fault === undefined ? end : input.fail(fault);
  };
}

const anyTimestamp = anyMoment("a time", storeTimestamp);
export const readLocalTimestamp = anyMoment("a time", storeLocal);
export const readDate = anyMoment("a date", storeDate);

/** The usual count since 1970: a whole one, in a unit that needs no rounding. Others are left to `scanEpoch`. */
function wholeEpoch(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const end = plainInt64(input, at, writer, row);
  const { view } = writer;
  const count = view.getInt32(row * 8 + 4, true) * 2 ** 32 + view.getUint32(row * 8, true);
  const { unitMicros } = input;
  if (end < 0 || unitMicros === 0 || count * unitMicros >= 2 ** 53) return anyTimestamp(input, at, writer, row);
  writer.setScaled(row, count, unitMicros, 0);
  return end;
}

export function readTimestamp(input: Input, at: number, writer: ColumnWriter, row: number): number {
  if (isDigit(input.bytes[at])) return wholeEpoch(input, at, writer, row);
  const end = scanIso(input, at, moment);
  if (end < 0 || !moment.zoned) return anyTimestamp(input, at, writer, row);
  put(writer, row, moment.offset);
  return end;
}

export function plainTimestamp(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const end = scanIso(input, at, moment);
  if (end < 0 || !moment.zoned || moment.cut) return -1;
  put(writer, row, moment.offset);
  return end;
}

export function plainLocalTimestamp(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const end = scanIso(input, at, moment);
  if (end < 0 || !moment.timed || moment.zoned || moment.cut) return -1;
  put(writer, row, 0);
  return end;
}

export function plainDate(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const end = scanIso(input, at, moment);
  if (end < 0 || moment.timed) return -1;
  writer.view.setInt32(row * 4, moment.day, true);
  return end;
}

const spelledTime = spelled("a time of day", (text, writer, row, input) => {
  const number = digitsOf(text);
  if (!number) {
    const fault = parseClock(text, moment);
    if (fault || moment.zoned) return fault ?? "has a zone, which a time of day cannot keep";
    writer.setScaled(row, moment.second, 1e6, moment.micro);
    return;
  }
  if (!input.options.epochUnit) return NEEDS_UNIT;
  const micros = integerOf(number, shiftOf(input.options.epochUnit), "floor");
  if (micros === undefined || micros < 0n || micros > DAY_MICROS) return "is not within one day. Check --epoch-unit";
  writer.view.setBigInt64(row * 8, micros, true);
});

export function readTime(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const end = input.bytes[at] === 0x22 ? scanClock(input, at + 1, moment) : -1;
  if (end < 0 || input.bytes[end] !== 0x22) return spelledTime(input, at, writer, row);
  writer.setScaled(row, moment.second, 1e6, moment.micro);
  return end + 1;
}
