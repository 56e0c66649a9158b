import { ABSENT, type Batch, type Column, NULL, PRESENT, type Values } from "./batch.ts";
import { bufferOf } from "./buffers.ts";
import { DAY_MICROS, dateText, dayOf, FIRST_DAY, LAST_DAY, NO_DAY } from "./calendar.ts";
import { OnceflowError } from "./errors.ts";
import { embeddedJson } from "./formats/json/embedded.ts";
import { Input } from "./read/input.ts";
import { plainDecimal } from "./read/numbers.ts";
import type { DataType, Field, ScalarKind, Schema } from "./types.ts";
import { ColumnWriter, finishColumns, GAP_FAULTS } from "./writer.ts";

type Read<Value = unknown> = (column: Column, row: number) => Value;

/** Reads the rows of text columns. It keeps a `Buffer` over the last column, so a row costs only its string. */
export function textReader(encoding: BufferEncoding = "utf8"): Read<string> {
  let values: Values | undefined;
  let buffer: Buffer;
  return (column, row) => {
    if (column.values !== values) {
      values = column.values as Values;
      buffer = bufferOf(values);
    }
    const offsets = column.offsets as Int32Array;
    return buffer.toString(encoding, offsets[row], offsets[row + 1]);
  };
}

/** Gives an object a member of any name, unless the value is absent. */
export function setMember(object: Record<string, unknown>, name: string, value: unknown): void {
  if (value === undefined) return;
  if (name !== "__proto__") object[name] = value;
  else Object.defineProperty(object, name, { value, enumerable: true, writable: true, configurable: true });
}

/** Makes objects from sibling columns. Absent fields are left out. */
export function rowReader(schema: Schema): (columns: readonly Column[], row: number) => Record<string, unknown> {
  const readers = schema.map(valueReader);
  return (columns, row) => {
    const object: Record<string, unknown> = {};
    for (let i = 0; i < readers.length; i++) {
      setMember(object, schema[i].name, readers[i](columns[i], row));
    }
    return object;
  };
}

function presentReader(type: DataType): Read {
  switch (type.kind) {
    case "null":
      return () => null;
    case "bool":
      return (column, row) => (column.values as Uint8Array)[row] !== 0;
    case "date":
      return (column, row) => dateText((column.values as Int32Array)[row]);
    case "decimal":
    case "string":
    case "json":
      return textReader();
    case "bytes":
      // A copy, since a column must never change.
      return ({ values, offsets }, row) =>
        new Uint8Array((values as Uint8Array).subarray(offsets?.[row], offsets?.[row + 1]));
    case "list": {
      const item = valueReader(type.item);
      return (column, row) => {
        const offsets = column.offsets as Int32Array;
        const items: unknown[] = [];
        for (let at = offsets[row]; at < offsets[row + 1]; at++) items.push(item((column.children as Column[])[0], at));
        return items;
      };
    }
    case "record": {
      const read = rowReader(type.fields);
      return (column, row) => read(column.children as Column[], row);
    }
    default:
      return (column, row) => (column.values as Values)[row];
  }
}

/** Reads a field's values as user functions see them. Absent is `undefined`. */
export function valueReader(field: Field): Read {
  const read = presentReader(field.type);
  return (column, row) => {
    if (column.gaps === undefined || column.gaps[row] === PRESENT) return read(column, row);
    return column.gaps[row] === NULL ? null : undefined;
  };
}

/** Stores a value if it is of the kind. */
type Put = (writer: ColumnWriter, row: number, value: unknown) => boolean;

function putBigint(min: bigint, max: bigint): Put {
  return (writer, row, value) => {
    if (typeof value !== "bigint" || value < min || value > max) return false;
    writer.view.setBigInt64(row * 8, value, true);
    return true;
  };
}

function putText(valid: (text: string) => boolean): Put {
  return (writer, row, value) => {
    if (typeof value !== "string" || !valid(value)) return false;
    writer.setText(row, value);
    return true;
  };
}

const LONE_SURROGATE = /\p{Surrogate}/u;
const DATE = /^(\d{4})-(\d\d)-(\d\d)$/;

const input = new Input({});

/** Checks by the scanner's own rules, so that a column holds the same whichever way it was filled. */
const isJson = (text: string) => !LONE_SURROGATE.test(text) && embeddedJson(text) !== undefined;

const putDecimal: Put = (writer, row, value) =>
  typeof value === "string" && input.load(value) === plainDecimal(input, 0, writer, row);

// A day's margin, since an offset can push a time of the year 1 or 9999 over the edge.
const timestamp = {
  expected: "a bigint of microseconds within the years 1 to 9999",
  put: putBigint(BigInt(FIRST_DAY - 1) * DAY_MICROS, BigInt(LAST_DAY + 2) * DAY_MICROS),
};

const SCALARS: Record<ScalarKind, { readonly expected: string; readonly put: Put }> = {
  null: { expected: "null", put: () => false },
  bool: {
    expected: "a boolean",
    put(writer, row, value) {
      writer.bytes[row] = value ? 1 : 0;
      return typeof value === "boolean";
    },
  },
  int32: {
    expected: "a whole number that fits 32 bits",
    put(writer, row, value) {
      if (typeof value !== "number" || (value | 0) !== value) return false;
      writer.view.setInt32(row * 4, value, true);
      return true;
    },
  },
  int64: { expected: "a bigint that fits 64 bits", put: putBigint(-(2n ** 63n), 2n ** 63n - 1n) },
  float32: {
    expected: "a number within the range of float32",
    put(writer, row, value) {
      if (typeof value !== "number" || Number.isFinite(value) !== Number.isFinite(Math.fround(value))) return false;
      writer.view.setFloat32(row * 4, value, true);
      return true;
    },
  },
  float64: {
    expected: "a number",
    put(writer, row, value) {
      if (typeof value !== "number") return false;
      writer.view.setFloat64(row * 8, value, true);
      return true;
    },
  },
  decimal: { expected: 'a string that holds a number, such as "12.50"', put: putDecimal },
  string: { expected: "a string with no lone surrogate", put: putText((text) => !LONE_SURROGATE.test(text)) },
  json: { expected: "a string of valid JSON with no lone surrogate", put: putText(isJson) },
  bytes: {
    expected: "a Uint8Array",
    put(writer, row, value) {
      if (!(value instanceof Uint8Array)) return false;
      writer.setBytes(row, value);
      return true;
    },
  },
  date: {
    expected: 'a string that holds a date, such as "2024-01-31"',
    put(writer, row, value) {
      const parts = typeof value === "string" && DATE.exec(value);
      const day = parts ? dayOf(Number(parts[1]), Number(parts[2]), Number(parts[3])) : NO_DAY;
      writer.view.setInt32(row * 4, day, true);
      return day !== NO_DAY;
    },
  },
  time: { expected: "a bigint of microseconds within one day", put: putBigint(0n, DAY_MICROS) },
  timestamp,
  localTimestamp: timestamp,
};

/** An object's own field or its class's getter, but nothing that every object inherits, such as `constructor`. */
function member(object: object, name: string): unknown {
  if (name in Object.prototype && !Object.hasOwn(object, name)) return undefined;
  return (object as Record<string, unknown>)[name];
}

/** Stores a value, or gives the reason why not. */
type Store = (row: number, value: unknown) => string | undefined;

function presentStore(writer: ColumnWriter, path: string): Store {
  const { type } = writer.field;
  const wrong = (expected: string, value: unknown) =>
    `Field ${JSON.stringify(path)} must be ${expected}; the ${Array.isArray(value) ? "array" : typeof value} given is not.`;
  if (type.kind === "list") {
    const item = storeOf(writer.children[0], `${path}[]`);
    return (row, value) => {
      if (!Array.isArray(value)) return wrong("an array", value);
      const first = writer.offsets[row];
      writer.children[0].reserve(first + value.length);
      for (let i = 0; i < value.length; i++) {
        const reason = item(first + i, value[i]);
        if (reason) return reason;
      }
      writer.offsets[row + 1] = first + value.length;
    };
  }
  if (type.kind === "record") {
    const stores = writer.children.map((child) => storeOf(child, `${path}.${child.field.name}`));
    return (row, value) => {
      if (typeof value !== "object" || Array.isArray(value)) return wrong("an object", value);
      for (let i = 0; i < stores.length; i++) {
        const reason = stores[i](row, member(value as object, type.fields[i].name));
        if (reason) return reason;
      }
    };
  }
  const { expected, put } = SCALARS[type.kind];
  return (row, value) => (put(writer, row, value) ? undefined : wrong(expected, value));
}

function storeOf(writer: ColumnWriter, path: string): Store {
  const store = presentStore(writer, path);
  return (row, value) => {
    if (value !== null && value !== undefined) {
      writer.gaps[row] = PRESENT;
      return store(row, value);
    }
    const gap = value === null ? NULL : ABSENT;
    if (!writer.allows(gap)) return `Field ${JSON.stringify(path)} ${GAP_FAULTS[gap]}.`;
    writer.gap(row, gap);
  };
}

/** Makes a column from values as user functions give them. */
export interface ColumnBuilder {
  readonly length: number;
  /** Adds a value, where `undefined` is absent. If it does not fit the field, adds nothing and gives the reason. */
  push(value: unknown): string | undefined;
  /** Drops the rows from `length` on. */
  truncate(length: number): void;
  /** Gives the column, and starts an empty one. */
  finish(): Column;
}

export function columnBuilder(field: Field): ColumnBuilder {
  const writer = new ColumnWriter(field);
  const store = storeOf(writer, field.name);
  const builder = {
    length: 0,
    push(value: unknown) {
      writer.reserve(builder.length + 1);
      const reason = store(builder.length, value);
      if (reason === undefined) builder.length++;
      return reason;
    },
    truncate(length: number) {
      builder.length = Math.min(builder.length, length);
    },
    finish() {
      const [column] = finishColumns([writer], builder.length);
      builder.length = 0;
      return column;
    },
  };
  return builder;
}

/** A batch's rows as objects. Absent fields are left out. */
export function rowsOf(schema: Schema, batch: Batch): Record<string, unknown>[] {
  const read = rowReader(schema);
  return Array.from({ length: batch.length }, (_, row) => read(batch.columns, row));
}

/** A batch of these objects, with no origins. Throws if a value does not fit its field. */
export function batchOf(schema: Schema, rows: readonly object[]): Batch {
  const columns = schema.map((field) => {
    const builder = columnBuilder(field);
    for (const row of rows) {
      const reason = builder.push(member(row, field.name));
      if (reason) throw new OnceflowError("fatal", "BAD_VALUE", `Row ${builder.length}: ${reason}`);
    }
    return builder.finish();
  });
  return { length: rows.length, columns };
}
