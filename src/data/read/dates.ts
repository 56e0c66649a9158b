import { DAY_SECONDS, dayOf, NO_DAY } from "../calendar.ts";
import type { ValueOptions } from "../types.ts";
import type { Moment } from "./moment.ts";

type Order = ValueOptions["dateFormat"];

const NOT_A_DATE = "is not a date or time in a known spelling. Send ISO 8601, such as 2024-01-31T10:00:00Z";
const NO_SUCH_DATE = "is a date that does not exist";
const NAME_THE_ORDER = "Pass --date-format dmy, mdy or ymd";

/** No spelling is longer, and the patterns below need not be quick on more. */
const MAX_LENGTH = 100;
const MONTHS = "january february march april may june july august september october november december".split(" ");

const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +/;
const DATE =
  /^(?:(\d{4})(\d\d)(\d\d)|(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/.]|\.? +)(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/.]|[.,]? +|,)(\d{1,4}))(?:(?:t|:|,? +(?:at )?)(.+))?$/;
const CLOCK =
  /^(?:(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?|(\d\d)(\d\d)(?:(\d\d)(?:[.,](\d+))?)?)(?:\s*([ap])m)?\s*(.*)$/;
const OFFSET =
  /^(?:z|utc|gmt|(?:utc|gmt)?([+-])(\d\d?)(?::?([0-5]\d)(?::([0-5]\d))?)?(?: [a-z]{3,5})?)(?:\[[\w/+-]+\])?$/;

function monthOf(text: string): number {
  return isWord(text) ? MONTHS.findIndex((name) => name.startsWith(text)) + 1 : text.length > 2 ? 0 : Number(text);
}

function isWord(text: string): boolean {
  return text[0] >= "a";
}

/** Two digits stand for 1969 to 2068, as in POSIX. */
function yearOf(text: string): number {
  const year = Number(text);
  return text.length === 4 ? year : text.length === 2 ? year + (year < 69 ? 2000 : 1900) : 0;
}

function dayIn(order: NonNullable<Order>, parts: readonly string[]): number {
  const [year, month, day] = [..."ymd"].map((part) => parts[order.indexOf(part)]);
  return isWord(year) || isWord(day) || day.length > 2 ? NO_DAY : dayOf(yearOf(year), monthOf(month), Number(day));
}

/** The day, or what is wrong. */
function parseDay(parts: readonly string[], given: Order): number | string {
  let orders: NonNullable<Order>[];
  if (parts[0].length === 4 && !isWord(parts[0])) orders = ["ymd"];
  else if (parts[2].length === 4) orders = given && given !== "ymd" && !parts.some(isWord) ? [given] : ["dmy", "mdy"];
  else if (given) orders = [given];
  else return `is a date with a short year. ${NAME_THE_ORDER}`;
  const days = orders.map((order) => dayIn(order, parts)).filter((day) => day !== NO_DAY);
  if (days.length === 0) return orders[0] === given ? `${NO_SUCH_DATE} in the order ${given}` : NO_SUCH_DATE;
  return days.every((day) => day === days[0]) ? days[0] : `is a date that reads two ways. ${NAME_THE_ORDER}`;
}

/** Reads a time of day and any offset into `moment`, or says what is wrong. 24:00 is the end of the day. */
export function parseClock(text: string, moment: Moment): string | undefined {
  const parts = text.length > MAX_LENGTH ? null : CLOCK.exec(text.toLowerCase());
  if (!parts) return "is not a time of day, such as 10:30:00";
  const [hours, minutes, seconds = "0", fraction = ""] = parts[1] ? parts.slice(1, 5) : parts.slice(5, 9);
  const [half, zone] = parts.slice(9);
  const hour = half ? (Number(hours) % 12) + (half === "p" ? 12 : 0) : Number(hours);
  moment.second = hour * 3600 + Number(minutes) * 60 + Number(seconds);
  moment.micro = Number(fraction.slice(0, 6).padEnd(6, "0"));
  const pastMidnight = moment.second + Math.sign(moment.micro) > DAY_SECONDS;
  if (pastMidnight || Number(minutes) > 59 || Number(seconds) > 59 || (half && Number(hours) > 12)) {
    return "is a time of day that does not exist";
  }
  moment.zoned = zone !== "";
  const offset = OFFSET.exec(zone || "z");
  if (!offset || Number(offset[2]) > 23) return "has a zone that is not Z, UTC, GMT or an offset such as +01:00";
  const ahead = Number(offset[2] ?? 0) * 3600 + Number(offset[3] ?? 0) * 60 + Number(offset[4] ?? 0);
  moment.offset = offset[1] === "-" ? 0 - ahead : ahead;
}

/** Reads a date and any time into `moment`, in any spelling that has one meaning, or says what is wrong. */
export function parseMoment(text: string, order: Order, moment: Moment): string | undefined {
  const parts = text.length > MAX_LENGTH ? null : DATE.exec(text.toLowerCase().replace(WEEKDAY, ""));
  if (!parts) return NOT_A_DATE;
  const day = parseDay(parts[1] ? parts.slice(1, 4) : parts.slice(4, 7), order);
  if (typeof day === "string") return day;
  moment.day = day;
  return parseClock(parts[7] ?? "00:00", moment);
}
