import type { Column } from "../../batch.ts";
import { valueJson } from "../../render.ts";
import type { ScalarKind } from "../../types.ts";
import { FIXED } from "../../writer.ts";
import { appendNumber, appendQuoted, appendRun, appendText, checkText, fromStart } from "./append.ts";
import { scratchWriter, type Value } from "./value.ts";
import { type Read, run, type Scan, type Wire } from "./wire.ts";

// The scalar types that Avro and Protobuf share. Each is given the scan for its format's encoding.

/** A value of fixed width that `read` stores as `kind`. */
export function fixedValue(kind: ScalarKind, skip: Scan, read: Read): Value {
  const scratch = scratchWriter(kind);
  const Values = FIXED[kind] as NonNullable<(typeof FIXED)[ScalarKind]>;
  const column: Column = { values: new Values(scratch.bytes.buffer, 0, 1) };
  const render = valueJson(scratch.field);
  return {
    kind,
    skip,
    json(wire, at, writer, row) {
      const end = read(wire, at, scratch, 0);
      if (end >= 0) appendText(writer, row, render(column, 0));
      return end;
    },
    direct: (writer) => (writer.field.type.kind === kind ? read : undefined),
  };
}

export function boolValue(scan: Scan): Value {
  return fixedValue("bool", scan, (wire, at, writer, row) => {
    const end = scan(wire, at);
    writer.bytes[row] = (wire.low | wire.high) === 0 ? 0 : 1;
    return end;
  });
}

// Floats are copied as words, which keeps a NaN's bits.
export const FLOAT = fixedValue(
  "float32",
  (wire, at) => run(wire, at, 4),
  (wire, at, writer, row) => {
    writer.view.setInt32(row * 4, wire.view.getInt32(at, true), true);
    return run(wire, at, 4);
  },
);

export const DOUBLE = fixedValue(
  "float64",
  (wire, at) => run(wire, at, 8),
  (wire, at, writer, row) => {
    writer.view.setInt32(row * 8, wire.view.getInt32(at, true), true);
    writer.view.setInt32(row * 8 + 4, wire.view.getInt32(at + 4, true), true);
    return run(wire, at, 8);
  },
);

const outOfRange = (bits: number) => `is out of range for a ${bits}-bit integer`;

/** An integer. Of the kind `decimal` it has 64 bits and no sign. */
export function integerValue(kind: "int32" | "int64" | "decimal", scan: Scan): Value {
  const unsigned = kind === "decimal";
  const json: Read = (wire, at, writer, row) => {
    const end = scan(wire, at);
    if (end < 0) return -1;
    if (wire.high < 2 ** 20 && wire.high >= (unsigned ? 0 : -(2 ** 20))) appendNumber(writer, row, wire.number, 0);
    else appendText(writer, row, String(unsigned ? BigInt.asUintN(64, wire.bigint) : wire.bigint));
    return end;
  };
  const readers: Partial<Record<string, Read>> = {
    int32(wire, at, writer, row) {
      const end = scan(wire, at);
      writer.view.setInt32(row * 4, wire.low, true);
      const fits = wire.high === wire.low >> 31 && !(unsigned && wire.high < 0);
      return fits || end < 0 ? end : wire.fail(outOfRange(32));
    },
    int64(wire, at, writer, row) {
      const end = scan(wire, at);
      writer.view.setInt32(row * 8, wire.low, true);
      writer.view.setInt32(row * 8 + 4, wire.high, true);
      return unsigned && wire.high < 0 && end >= 0 ? wire.fail(outOfRange(64)) : end;
    },
    decimal: fromStart(json),
  };
  return { kind, skip: scan, json, direct: (writer) => readers[writer.field.type.kind] };
}

/** The bytes that were scanned last. */
export function scanned(wire: Wire, end: number): Buffer {
  return Buffer.from(wire.bytes.buffer, wire.start, end - wire.start);
}

export function bytesValue(scan: Scan): Value {
  const read: Read = (wire, at, writer, row) => {
    const end = scan(wire, at);
    writer.offsets[row + 1] = writer.offsets[row];
    if (end >= 0) appendRun(wire, wire.start, end, writer, row);
    return end;
  };
  return {
    kind: "bytes",
    skip: scan,
    json(wire, at, writer, row) {
      const end = scan(wire, at);
      if (end >= 0) appendText(writer, row, `"${scanned(wire, end).toString("base64")}"`);
      return end;
    },
    direct: (writer) => (writer.field.type.kind === "bytes" ? read : undefined),
  };
}

/** In a `bytes` column a string keeps its own bytes, since schemas may change one type for the other. */
export function stringValue(scan: Scan): Value {
  const read: Read = (wire, at, writer, row) => {
    const end = scan(wire, at);
    if (end < 0) return -1;
    writer.offsets[row + 1] = writer.offsets[row];
    appendRun(wire, wire.start, end, writer, row);
    return checkText(wire, wire.start, end);
  };
  return {
    kind: "string",
    skip: scan,
    json(wire, at, writer, row) {
      const end = scan(wire, at);
      return end < 0 ? -1 : appendQuoted(wire, wire.start, end, writer, row);
    },
    direct: ({ field: { type } }) => (type.kind === "string" || type.kind === "bytes" ? read : undefined),
  };
}

/** A value that is stored as text. `spell` gives well-formed text for what was scanned, or -1 after `Input.fail`. */
export function spelledValue(scan: Scan, spell: (wire: Wire, end: number) => string | -1): Value {
  const append =
    (quoted: boolean): Read =>
    (wire, at, writer, row) => {
      const end = scan(wire, at);
      const text = end < 0 ? -1 : spell(wire, end);
      if (text === -1) return -1;
      appendText(writer, row, quoted ? JSON.stringify(text) : text);
      return end;
    };
  const read = fromStart(append(false));
  return {
    kind: "string",
    skip: scan,
    json: append(true),
    direct: (writer) => (writer.field.type.kind === "string" ? read : undefined),
  };
}
