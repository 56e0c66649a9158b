import ms from "ms";
import { floorDivide, timestampText } from "./calendar.ts";
import { OnceflowError } from "./errors.ts";
import { Input } from "./read/input.ts";
import { readTimestamp } from "./read/times.ts";
import { ColumnWriter } from "./writer.ts";

/** A timestamp as a `Date`, which keeps whole milliseconds only. */
export function toDate(micros: bigint): Date {
  return new Date(Number(floorDivide(micros, 1000n)));
}

/** A `Date` as a timestamp. */
export function fromDate(date: Date): bigint {
  if (Number.isNaN(date.getTime())) throw new OnceflowError("usage", "BAD_TIME", "The Date is invalid.");
  return BigInt(date.getTime()) * 1000n;
}

/** A timestamp in ISO 8601 and UTC, with every digit: `2024-05-01T10:00:00.000001Z`. */
export function toIso(micros: bigint): string {
  return `${timestampText(micros)}Z`;
}

const writer = new ColumnWriter({ name: "", type: { kind: "timestamp" }, nullable: false, optional: false });
let input = new Input({});

/** ISO 8601 text as a timestamp. Text with no offset needs a `timeZone`, such as `"Europe/Berlin"`. */
export function fromIso(text: string, timeZone?: string): bigint {
  if (input.options.timeZone !== timeZone) input = new Input({ timeZone });
  input.load(JSON.stringify(String(text)));
  writer.reserve(1);
  if (readTimestamp(input, 0, writer, 0) >= 0) return writer.view.getBigInt64(0, true);
  const message = `fromIso needs a time such as 2024-01-31T10:00:00Z, or a zone in which the time occurs just once.`;
  throw new OnceflowError("usage", "BAD_TIME", message);
}

/** Text such as `"500ms"`, `"5s"`, `"1.5h"` or `"7 days"`, in milliseconds. */
export function parseDuration(text: string): number {
  // `ms` would take a bare number as milliseconds, and "1M" as a minute.
  const hasUnit = typeof text === "string" && /[a-z]$/i.test(text) && !/[\d ]M$/.test(text);
  const millis = hasUnit ? ms(text as ms.StringValue) : undefined;
  // Rounded to microseconds, since 1.1 * 1000 is not 1100 in floating point.
  if (millis !== undefined && millis >= 0) return Math.round(millis * 1000) / 1000;
  const message = `${JSON.stringify(String(text))} is not a duration. Give a number and a unit, such as 500ms, 5s, 10m, 2h or 7d.`;
  throw new OnceflowError("usage", "BAD_DURATION", message);
}
