import * as arrow from "apache-arrow";
import { checkedColumns, made } from "./arrow-columns.ts";
import { ABSENT, type Batch, type Column, PRESENT } from "./batch.ts";
import { concatBatches } from "./select.ts";
import type { DataType, Field, ScalarKind, Schema } from "./types.ts";
import { batchOf } from "./values.ts";
import { childFields } from "./writer.ts";

const TYPES: Record<ScalarKind, () => arrow.DataType> = {
  null: () => new arrow.Null(),
  bool: () => new arrow.Bool(),
  int32: () => new arrow.Int32(),
  int64: () => new arrow.Int64(),
  float32: () => new arrow.Float32(),
  float64: () => new arrow.Float64(),
  decimal: () => new arrow.Utf8(),
  string: () => new arrow.Utf8(),
  json: () => new arrow.Utf8(),
  bytes: () => new arrow.Binary(),
  date: () => new arrow.DateDay(),
  time: () => new arrow.TimeMicrosecond(),
  timestamp: () => new arrow.TimestampMicrosecond("UTC"),
  localTimestamp: () => new arrow.TimestampMicrosecond(),
};

export const VERSION = "1";
export const VERSION_KEY = "onceflow.version";
export const SCHEMA_KEY = "onceflow.schema";
/** On a field, a bit for each row that is absent, in base64. Arrow itself knows only null. */
export const ABSENT_KEY = "onceflow.absent";

export function bitsOf(bytes: Uint8Array, length: number, set: number): Uint8Array {
  const bits = new Uint8Array(Math.ceil(length / 64) * 8);
  for (let row = 0; row < length; row++) if (bytes[row] === set) bits[row >> 3] |= 1 << (row & 7);
  return bits;
}

function typeOf(type: DataType, children: arrow.Field[]): arrow.DataType {
  if (type.kind === "list") return new arrow.List(children[0]);
  return type.kind === "record" ? new arrow.Struct(children) : TYPES[type.kind]();
}

function arrowOf(field: Field, column: Column, length: number): { field: arrow.Field; data: arrow.Data } {
  const { gaps, values, offsets } = column;
  const inner = offsets ? offsets[length] : length;
  const parts = childFields(field.type).map((child, i) => arrowOf(child, (column.children as Column[])[i], inner));
  const type = typeOf(
    field.type,
    parts.map((part) => part.field),
  );
  const data = arrow.makeData({
    type,
    length,
    nullBitmap: gaps && bitsOf(gaps, length, PRESENT),
    data: field.type.kind === "bool" ? bitsOf(values as Uint8Array, length, 1) : values?.subarray(0, inner),
    valueOffsets: offsets?.subarray(0, length + 1),
    child: parts[0]?.data,
    children: parts.map((part) => part.data),
  } as Parameters<typeof arrow.makeData>[0]);
  made.set(data, { field, column });
  const metadata = new Map<string, string>();
  if (gaps?.includes(ABSENT)) metadata.set(ABSENT_KEY, Buffer.from(bitsOf(gaps, length, ABSENT)).toString("base64"));
  // A record's gap is one in each of its fields too.
  const nullable = field.nullable || field.optional || gaps !== undefined;
  return { field: new arrow.Field(field.name, type, nullable, metadata), data };
}

/** A table over the batch's own values and offsets, which must not be changed. Absent shows as null. */
export function toArrow(schema: Schema, batch: Batch): arrow.Table {
  const record: Field = { name: "", type: { kind: "record", fields: schema }, nullable: false, optional: false };
  const { field, data } = arrowOf(record, { children: batch.columns }, batch.length);
  const metadata = new Map([
    [VERSION_KEY, VERSION],
    [SCHEMA_KEY, JSON.stringify(schema)],
  ]);
  const described = new arrow.Schema(field.type.children, metadata);
  return new arrow.Table(described, new arrow.RecordBatch(described, data as arrow.Data<arrow.Struct>));
}

/**
 * The fields of `schema` from any table, by name. Values that are laid out as ours are shared, others converted, and
 * one that does not fit throws. A column from `toArrow` keeps its absent rows. In any other, null is absent if
 * the field is optional and not nullable.
 */
export function fromArrow(schema: Schema, table: arrow.Table | arrow.RecordBatch): Batch {
  const parts = ("batches" in table ? table.batches : [table]).filter((part) => part.numRows > 0);
  const batches = parts.map(({ data }) => ({ length: data.length, columns: checkedColumns(schema, data) }));
  return batches.length > 0 ? concatBatches(batches) : batchOf(schema, []);
}
