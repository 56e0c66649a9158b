import { isUtf8 } from "node:buffer";
import { isDeepStrictEqual } from "node:util";
import { DataType as Arrow, type Data, Vector } from "apache-arrow";
import type { Column } from "./batch.ts";
import { bufferOf } from "./buffers.ts";
import { dateText, floorDivide } from "./calendar.ts";
import { OnceflowError } from "./errors.ts";
import type { Field } from "./types.ts";
import { columnBuilder } from "./values.ts";
import { FIXED } from "./writer.ts";

/** The column behind each piece of Arrow data that `toArrow` made. */
export const made = new WeakMap<Data, { readonly field: Field; readonly column: Column }>();

export function bytesOfBits(bits: Uint8Array, length: number): Uint8Array {
  const bytes = new Uint8Array(length);
  for (let row = 0; row < length; row++) bytes[row] = (bits[row >> 3] >> (row & 7)) & 1;
  return bytes;
}

function misfit(reason: string): OnceflowError {
  return new OnceflowError("fatal", "BAD_ARROW", `The Arrow table does not fit its declared fields. ${reason}`);
}

type Get = (row: number) => unknown;

/** Reads Arrow's values as the user values of a field. Arrow's own getters round times and repair text. */
function presentGetter(field: Field, data: Data): Get {
  const { type } = data;
  const { kind } = field.type;
  const vector = new Vector([data]);
  if (Arrow.isDictionary(type)) {
    const entries = (data.dictionary as Vector).data.flatMap((part) => {
      const get = getter(field, part);
      return Array.from({ length: part.length }, (_, row) => get(row));
    });
    return (row) => entries[Number(data.values[row])];
  }
  if ((Arrow.isTimestamp(type) && /timestamp/i.test(kind)) || (Arrow.isTime(type) && kind === "time")) {
    const perSecond = 1000n ** BigInt(type.unit);
    return (row) => floorDivide(BigInt(data.values[row]) * 1_000_000n, perSecond);
  }
  if (Arrow.isDate(type) && kind === "date") return (row) => dateText(Math.floor(Number(vector.get(row)) / 86_400_000));
  if (Arrow.isUtf8(type) || Arrow.isLargeUtf8(type)) {
    const bytes = bufferOf(data.values);
    return (row) => {
      const text = bytes.subarray(Number(data.valueOffsets[row]), Number(data.valueOffsets[row + 1]));
      if (!isUtf8(text)) throw misfit(`Field ${JSON.stringify(field.name)} is not valid UTF-8.`);
      return text.toString();
    };
  }
  if (Arrow.isList(type) && field.type.kind === "list") {
    const item = getter(field.type.item, data.children[0]);
    const offsets = data.valueOffsets;
    return (row) => Array.from({ length: offsets[row + 1] - offsets[row] }, (_, i) => item(offsets[row] + i));
  }
  if (Arrow.isStruct(type) && field.type.kind === "record") {
    const members = field.type.fields.map((child) => ({ name: child.name, get: getter(child, childOf(data, child)) }));
    return (row) => Object.fromEntries(members.map(({ name, get }) => [name, get(row)]));
  }
  if (Arrow.isInt(type) || Arrow.isFloat(type)) {
    return (row) => {
      const value: number | bigint = vector.get(row);
      if (kind === "int64") return Number.isSafeInteger(value) ? BigInt(value) : value;
      return Number.isSafeInteger(Number(value)) ? Number(value) : value;
    };
  }
  if (Arrow.isBool(type) || Arrow.isBinary(type) || Arrow.isLargeBinary(type)) return (row) => vector.get(row);
  throw misfit(`Field ${JSON.stringify(field.name)} is declared as ${kind}, and is ${type} in the table.`);
}

function getter(field: Field, data: Data | undefined): Get {
  if (!data) return () => undefined;
  const gap = field.optional && !field.nullable ? undefined : null;
  if (data.nullCount === data.length) return () => gap;
  const get = presentGetter(field, data);
  return (row) => (data.getValid(row) ? get(row) : gap);
}

function childOf(struct: Data, field: Field): Data | undefined {
  return struct.children[struct.type.children.findIndex(({ name }: { name: string }) => name === field.name)];
}

/** Every bit pattern is a value of these kinds, so their arrays need no check. */
const NUMBERS: ReadonlySet<string> = new Set(["int32", "int64", "float32", "float64"]);

function fieldColumn(field: Field, data: Data | undefined, length: number): Column {
  const known = data && made.get(data);
  if (known && isDeepStrictEqual({ ...known.field, name: field.name }, field)) return known.column;
  const { kind } = field.type;
  const isNumbers = data?.nullCount === 0 && (Arrow.isInt(data.type) || Arrow.isFloat(data.type));
  if (isNumbers && NUMBERS.has(kind) && data.values.constructor === FIXED[kind])
    return { values: data.values.subarray(0, length) };
  const get = getter(field, data);
  const builder = columnBuilder(field);
  for (let row = 0; row < length; row++) {
    const reason = builder.push(get(row));
    if (reason) throw misfit(reason);
  }
  return builder.finish();
}

/** The columns of these fields from a record batch's data, checked and converted. */
export function checkedColumns(fields: readonly Field[], struct: Data): Column[] {
  return fields.map((field) => fieldColumn(field, childOf(struct, field), struct.length));
}
