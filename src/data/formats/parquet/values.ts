import type { SchemaElement } from "hyparquet";
import { parseFloat16 } from "hyparquet/src/convert.js";
import type { Column, Values } from "../../batch.ts";
import { bufferOf } from "../../buffers.ts";
import { DAY_MICROS, FIRST_DAY, floorDivide, LAST_DAY } from "../../calendar.ts";
import { MAX_SCALE } from "../../read/numbers.ts";
import { out, presentJson } from "../../render.ts";
import type { ScalarKind } from "../../types.ts";
import { FIXED } from "../../writer.ts";
import { intervalText, uuidText } from "../spellings.ts";

/** A value as it is stored, with no annotation applied: the library's own conversions round decimals and times. */
export type Stored = boolean | number | bigint | Uint8Array;

/** A leaf column's kind, and how its values are written as JSON. Text is copied byte for byte, and never repaired. */
export interface Leaf {
  readonly kind: ScalarKind;
  /** Appends to `out`, which has its slack free. */
  readonly put: (value: Stored) => void;
}

const JULIAN_1970 = 2_440_588n;
/** In bytes. A longer one has more digits than a decimal may, and spelling them takes very long. */
const LONGEST_DECIMAL = 64 * 1024;

/** Appends text that has one character for each byte. */
export function putBytes(text: string): void {
  out.reserve(text.length);
  out.ascii(text);
}

/** Spells values as a column of that kind would. */
function spelt(kind: ScalarKind, read?: (value: Stored) => number): Leaf {
  const values = new (FIXED[kind] as NonNullable<(typeof FIXED)[ScalarKind]>)(new ArrayBuffer(8), 0, 1) as Values;
  const column: Column = { values };
  const render = presentJson({ kind });
  return {
    kind,
    put(value) {
      values[0] = (read ? read(value) : value) as number | bigint;
      render(column, 0);
    },
  };
}

const printed = (kind: ScalarKind, json: (value: Stored) => string): Leaf => ({
  kind,
  put: (value) => putBytes(json(value)),
});

function decimal(scale: number): Leaf {
  if (scale < 0 || scale > MAX_SCALE) throw new Error(`a decimal has the scale ${scale}`);
  return printed("decimal", (value) => {
    if (value instanceof Uint8Array && value.length > LONGEST_DECIMAL) return `"out of range: ${value.length} bytes"`;
    const whole =
      value instanceof Uint8Array
        ? BigInt.asIntN(8 * value.length, BigInt(`0x0${bufferOf(value as Uint8Array).toString("hex")}`))
        : BigInt(value);
    const digits = String(whole < 0n ? -whole : whole).padStart(scale + 1, "0");
    return (whole < 0n ? "-" : "") + (scale > 0 ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits);
  });
}

function microsIn(unit: string): (value: Stored) => bigint {
  if (unit === "NANOS") return (value) => floorDivide(value as bigint, 1000n);
  return unit === "MILLIS" ? (value) => BigInt(value as number) * 1000n : (value) => value as bigint;
}

/** A value out of range becomes words, which the value rules refuse and a dead letter can show. */
function moment(kind: "time" | "timestamp" | "localTimestamp", micros: (value: Stored) => bigint): Leaf {
  const spell = spelt(kind).put;
  const first = kind === "time" ? 0n : BigInt(FIRST_DAY) * DAY_MICROS;
  const last = kind === "time" ? DAY_MICROS : BigInt(LAST_DAY + 1) * DAY_MICROS - 1n;
  return {
    kind,
    put(value) {
      const count = micros(value);
      if (count >= first && count <= last) spell(count);
      else putBytes(`"out of range: ${count} microseconds"`);
    },
  };
}

function date(): Leaf {
  const spell = spelt("date").put;
  const within = (day: number) => day >= FIRST_DAY && day <= LAST_DAY;
  return {
    kind: "date",
    put: (day) => (within(day as number) ? spell(day) : putBytes(`"out of range: ${day} days"`)),
  };
}

function text(): Leaf {
  // The values of a page share its buffer.
  let [page, view]: [unknown?, DataView?] = [];
  return {
    kind: "string",
    put(value) {
      const { buffer, byteOffset, length } = value as Uint8Array;
      if (buffer !== page) [page, view] = [buffer, new DataView(buffer)];
      out.quoted(view as DataView, byteOffset, byteOffset + length);
    },
  };
}

/** What is not JSON is kept as a string, so that it cannot reach into the rest of its row. */
function embedded(value: Stored): string {
  const json = bufferOf(value as Uint8Array).toString("latin1");
  try {
    JSON.parse(json);
    return json;
  } catch {
    return JSON.stringify(json);
  }
}

export function leafOf({ type, converted_type: converted, logical_type: logical, scale = 0 }: SchemaElement): Leaf {
  const is = (...names: string[]) => names.includes(logical?.type ?? "") || names.includes(converted ?? "");
  if (is("NULL")) return printed("null", () => "null");
  if (is("DECIMAL")) return decimal(logical?.type === "DECIMAL" ? logical.scale : scale);
  if (is("DATE")) return date();
  if (logical?.type === "TIMESTAMP") {
    return moment(logical.isAdjustedToUTC ? "timestamp" : "localTimestamp", microsIn(logical.unit));
  }
  if (logical?.type === "TIME") return moment("time", microsIn(logical.unit));
  if (converted?.startsWith("TIME")) {
    return moment(converted.startsWith("TIMESTAMP") ? "timestamp" : "time", microsIn(converted.split("_")[1]));
  }
  if (is("STRING", "UTF8", "ENUM")) return text();
  if (is("JSON")) return printed("json", embedded);
  if (is("UUID")) return printed("string", (value) => `"${uuidText(bufferOf(value as Uint8Array))}"`);
  if (is("INTERVAL")) return printed("string", (value) => `"${intervalText(bufferOf(value as Uint8Array))}"`);
  if (is("FLOAT16")) return spelt("float32", (value) => parseFloat16(value as Uint8Array) as number);
  const unsigned = logical?.type === "INTEGER" ? !logical.isSigned : converted?.startsWith("UINT");
  switch (type) {
    case "BOOLEAN":
      return spelt("bool", Number);
    case "INT32":
      return unsigned ? printed("int64", (value) => String((value as number) >>> 0)) : spelt("int32");
    case "INT64":
      if (!unsigned) return spelt("int64");
      return printed("decimal", (value) => String(BigInt.asUintN(64, value as bigint)));
    case "INT96":
      return moment("timestamp", (value) => {
        const nanos = BigInt.asIntN(64, value as bigint);
        return (((value as bigint) >> 64n) - JULIAN_1970) * DAY_MICROS + floorDivide(nanos, 1000n);
      });
    case "FLOAT":
      return spelt("float32");
    case "DOUBLE":
      return spelt("float64");
    default:
      return printed("bytes", (value) => `"${bufferOf(value as Uint8Array).toString("base64")}"`);
  }
}
