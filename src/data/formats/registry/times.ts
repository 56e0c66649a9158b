import { DAY_SECONDS, FIRST_DAY, floorDivide, LAST_DAY } from "../../calendar.ts";
import type { ColumnWriter } from "../../writer.ts";
import { fixedValue } from "./scalars.ts";
import type { Value } from "./value.ts";
import type { Read, Scan, Wire } from "./wire.ts";

const OUTSIDE_YEARS = "is a time outside the years 1 to 9999";
export const OUTSIDE_DAY = "is not within one day";

const FIRST_SECOND = FIRST_DAY * DAY_SECONDS;
const END_SECOND = (LAST_DAY + 1) * DAY_SECONDS;

export type Unit = "millis" | "micros" | "nanos";

/** Stores seconds since 1970 and the microseconds after them. False after `Input.fail`. */
export function putInstant(wire: Wire, seconds: number, micros: number, writer: ColumnWriter, row: number): boolean {
  if (seconds < FIRST_SECOND || seconds >= END_SECOND) return wire.fail(OUTSIDE_YEARS) >= 0;
  return writer.setScaled(row, seconds, 1e6, micros);
}

/** Scans a count and stores it in microseconds, if that is from `first` up to `last`. */
function microsReader(scan: Scan, unit: Unit, first: bigint, last: bigint, fault: string): Read {
  const store = {
    millis: (wire: Wire, writer: ColumnWriter, row: number) =>
      Math.abs(wire.high) < 2 ** 20 && writer.setScaled(row, wire.number, 1000, 0),
    micros: (wire: Wire, writer: ColumnWriter, row: number) => {
      writer.view.setInt32(row * 8, wire.low, true);
      writer.view.setInt32(row * 8 + 4, wire.high, true);
      return true;
    },
    // Long division by words, towards the past.
    nanos: (wire: Wire, writer: ColumnWriter, row: number) => {
      const upper = Math.floor(wire.high / 1000);
      const rest = (wire.high - upper * 1000) * 2 ** 32 + (wire.low >>> 0);
      writer.view.setUint32(row * 8, Math.floor(rest / 1000), true);
      writer.view.setInt32(row * 8 + 4, upper, true);
      return true;
    },
  }[unit];
  const [firstHigh, lastHigh] = [first, last].map((limit) => Number(floorDivide(limit, 2n ** 32n)));
  const [firstLow, lastLow] = [first, last].map((limit) => Number(BigInt.asUintN(32, limit)));
  return (wire, at, writer, row) => {
    const end = scan(wire, at);
    if (end < 0) return -1;
    if (!store(wire, writer, row)) return wire.fail(fault);
    const high = writer.view.getInt32(row * 8 + 4, true);
    if (high > firstHigh && high < lastHigh) return end;
    const low = writer.view.getUint32(row * 8, true);
    return (high === firstHigh && low >= firstLow) || (high === lastHigh && low <= lastLow) ? end : wire.fail(fault);
  };
}

/** A count since 1970 names no zone that could be lost: with none given, a wall clock shows it in UTC. */
export function instantValue(skip: Scan, read: Read): Value {
  return {
    ...fixedValue("timestamp", skip, read),
    direct: ({ field: { type } }, { timeZone }) =>
      type.kind === "timestamp" || (type.kind === "localTimestamp" && timeZone === undefined) ? read : undefined,
  };
}

export function timestampValue(kind: "timestamp" | "localTimestamp", scan: Scan, unit: Unit): Value {
  const [first, end] = [FIRST_SECOND, END_SECOND].map((seconds) => BigInt(seconds) * 1_000_000n);
  const read = microsReader(scan, unit, first, end - 1n, OUTSIDE_YEARS);
  return kind === "timestamp" ? instantValue(scan, read) : fixedValue(kind, scan, read);
}

export function timeValue(scan: Scan, unit: Unit): Value {
  return fixedValue("time", scan, microsReader(scan, unit, 0n, BigInt(DAY_SECONDS) * 1_000_000n, OUTSIDE_DAY));
}

/** Days since 1970. */
export function dateValue(scan: Scan): Value {
  return fixedValue("date", scan, (wire, at, writer, row) => {
    const end = scan(wire, at);
    writer.view.setInt32(row * 4, wire.low, true);
    return end < 0 || (wire.number >= FIRST_DAY && wire.number <= LAST_DAY) ? end : wire.fail(OUTSIDE_YEARS);
  });
}
