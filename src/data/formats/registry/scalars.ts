import type { Column } from "../../batch.ts";
import { valueJson } from "../../render.ts";
import type { ScalarKind } from "../../types.ts";
import { FIXED } from "../../writer.ts";
import {
  appendLiteral,
  appendNumber,
  appendQuoted,
  appendRun,
  appendText,
  checkText,
  fromStart,
  literalOf,
} from "./append.ts";
import { scratchWriter, throughJson, type Value } from "./value.ts";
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

const ANY_DOUBLE = fixedValue(
  "float64",
  (wire, at) => run(wire, at, 8),
  (wire, at, writer, row) => {
    writer.view.setInt32(row * 8, wire.view.getInt32(at, true), true);
    writer.view.setInt32(row * 8 + 4, wire.view.getInt32(at + 4, true), true);
    return run(wire, at, 8);
  },
);

/** Most doubles are short decimals. One of up to 15 digits that gives the double back is its shortest spelling. */
export const DOUBLE: Value = {
  ...ANY_DOUBLE,
  json(wire, at, writer, row) {
    const value = wire.view.getFloat64(at, true);
    for (let scale = 0, power = 1; scale <= 6 && !Object.is(value, -0); scale++, power *= 10) {
      const digits = Math.round(value * power);
      if (digits / power !== value || Math.abs(digits) >= 1e15) continue;
      appendNumber(writer, row, digits, scale);
      return run(wire, at, 8);
    }
    return ANY_DOUBLE.json(wire, at, writer, row);
  },
  direct(target, options) {
    if (target.field.type.kind !== "decimal") return ANY_DOUBLE.direct?.(target, options);
    const [finite, other] = [fromStart(DOUBLE.json), throughJson(DOUBLE.json, target, options)];
    return (wire, at, writer, row) =>
      Number.isFinite(wire.view.getFloat64(at, true)) ? finite(wire, at, writer, row) : other(wire, at, writer, row);
  },
};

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

function textValue(skip: Scan, append: (quoted: boolean) => Read): Value {
  const read = fromStart(append(false));
  return {
    kind: "string",
    skip,
    json: append(true),
    direct: ({ field }) => (field.type.kind === "string" ? read : undefined),
  };
}

/** A value that is stored as text. `spell` gives plain ASCII for what was scanned, or -1 after `Input.fail`. */
export function spelledValue(scan: Scan, spell: (wire: Wire, end: number) => string | -1): Value {
  return textValue(scan, (quoted) => (wire, at, writer, row) => {
    const end = scan(wire, at);
    const text = end < 0 ? -1 : spell(wire, end);
    if (text === -1) return -1;
    appendText(writer, row, quoted ? `"${text}"` : text);
    return end;
  });
}

/** The name of the number that was scanned, or the number itself if it has none. */
export function namedValue(scan: Scan, names: readonly (readonly [number, string])[]): Value {
  return textValue(scan, (quoted) => {
    const spell = (name: string) => (quoted ? JSON.stringify(name) : name);
    const literals = new Map(names.map(([number, name]) => [number, literalOf(spell(name))]));
    return (wire, at, writer, row) => {
      const end = scan(wire, at);
      const literal = literals.get(wire.low);
      if (literal) appendLiteral(writer, row, literal);
      else appendText(writer, row, spell(String(wire.low)));
      return end;
    };
  });
}
