import { ABSENT, type Batch, type Column, type Values } from "./batch.ts";
import { dateText, timestampText } from "./calendar.ts";
import { JsonOutput } from "./json-output.ts";
import type { DataType, Field, Schema } from "./types.ts";
import { textReader } from "./values.ts";
import { childFields } from "./writer.ts";

/** Appends one value to `out`, which has its slack free. */
type Render = (column: Column, row: number) => void;

/** Each use takes what it wrote before it returns, so one serves the whole thread. */
export const out = new JsonOutput();

function putFloat(value: number): void {
  if (!Number.isFinite(value)) out.ascii(`"${value}"`);
  else out.ascii(Object.is(value, -0) ? "-0" : String(value));
}

/** The fewest digits that give this float32 back, so that 0.1 does not show as 0.10000000149011612. */
function shortened(value: number): number {
  if (value === 0 || !Number.isFinite(value)) return value;
  for (let digits = 6; digits < 9; digits++) {
    const short = Number(value.toPrecision(digits));
    // Both neighbours must agree: a double that lies halfway between two float32 values hides which one is meant.
    if (Math.fround(short * (1 + 2 ** -52)) === value && Math.fround(short * (1 - 2 ** -52)) === value) return short;
  }
  return Number(value.toPrecision(9));
}

/** Keeps a view of the last column, through which words are read with no bigint made. */
function viewer(): (column: Column) => DataView {
  let values: Values | undefined;
  let view: DataView;
  return (column) => {
    if (column.values !== values) {
      values = column.values as Values;
      view = new DataView(values.buffer, values.byteOffset, values.byteLength);
    }
    return view;
  };
}

/** Exact if the result is a safe integer. */
const wide = (view: DataView, row: number) =>
  view.getInt32(8 * row + 4, true) * 2 ** 32 + view.getUint32(8 * row, true);

function objectJson(schema: Schema): (columns: readonly Column[], row: number) => void {
  const keys = schema.map(({ name }) => new DataView(new TextEncoder().encode(`${JSON.stringify(name)}:`).buffer));
  const sizes = keys.map((key) => key.byteLength);
  const values = schema.map(({ type }) => presentJson(type));
  return (columns, row) => {
    out.reserve(2);
    out.byte(0x7b);
    for (let i = 0; i < keys.length; i++) {
      const { gaps } = columns[i];
      const gap = gaps === undefined ? 0 : gaps[row];
      if (gap === ABSENT) continue;
      out.run(keys[i], 0, sizes[i]);
      if (gap) out.ascii("null");
      else values[i](columns[i], row);
      out.byte(0x2c);
    }
    close(0x7d);
  };
}

/** Ends an object or an array, in place of its last comma. */
function close(bracket: number): void {
  if (out.bytes[out.at - 1] === 0x2c) out.at--;
  out.reserve(1);
  out.byte(bracket);
}

export function presentJson(type: DataType): Render {
  const viewOf = viewer();
  switch (type.kind) {
    case "null":
      return () => out.ascii("null");
    case "bool":
      return (column, row) => out.ascii((column.values as Uint8Array)[row] ? "true" : "false");
    case "int32":
      return (column, row) => out.integer((column.values as Int32Array)[row]);
    case "int64":
      return (column, row) => {
        const value = wide(viewOf(column), row);
        if (Number.isSafeInteger(value)) out.integer(value);
        else out.ascii(String((column.values as BigInt64Array)[row]));
      };
    case "float32":
      return (column, row) => putFloat(shortened((column.values as Float32Array)[row]));
    case "float64":
      return (column, row) => putFloat((column.values as Float64Array)[row]);
    case "decimal":
    case "json":
      return (column, row) => {
        const offsets = column.offsets as Int32Array;
        out.run(viewOf(column), offsets[row], offsets[row + 1]);
      };
    case "string":
      return (column, row) => {
        const offsets = column.offsets as Int32Array;
        out.quoted(viewOf(column), offsets[row], offsets[row + 1]);
      };
    case "bytes": {
      const base64 = textReader("base64");
      return (column, row) => {
        const text = base64(column, row);
        out.reserve(text.length);
        out.ascii(`"${text}"`);
      };
    }
    case "date":
      return (column, row) => {
        out.byte(0x22);
        out.ascii(dateText((column.values as Int32Array)[row]));
        out.byte(0x22);
      };
    case "time":
      return (column, row) => {
        out.byte(0x22);
        out.clock(wide(viewOf(column), row));
        out.byte(0x22);
      };
    case "timestamp":
    case "localTimestamp": {
      const end = type.kind === "timestamp" ? 'Z"' : '"';
      return (column, row) => {
        const micros = wide(viewOf(column), row);
        out.byte(0x22);
        // Nearer to 2^53, the division into days would round the last microsecond of one up to the next.
        if (Math.abs(micros) < 2 ** 52) out.moment(micros);
        else out.ascii(timestampText((column.values as BigInt64Array)[row]));
        out.ascii(end);
      };
    }
    case "list": {
      const item = anyJson(type.item);
      return (column, row) => {
        const offsets = column.offsets as Int32Array;
        const items = (column.children as Column[])[0];
        out.byte(0x5b);
        for (let at = offsets[row]; at < offsets[row + 1]; at++) {
          item(items, at);
          out.byte(0x2c);
        }
        close(0x5d);
      };
    }
    case "record": {
      const object = objectJson(type.fields);
      return (column, row) => object(column.children as Column[], row);
    }
  }
}

function anyJson({ type }: Field): Render {
  const render = presentJson(type);
  return (column, row) => {
    out.reserve(0);
    if (column.gaps?.[row]) out.ascii("null");
    else render(column, row);
  };
}

/** Writes a field's values as JSON that reads back to the same values. Any gap is `null`. */
export function valueJson(field: Field): (column: Column, row: number) => string {
  const render = anyJson(field);
  return (column, row) => {
    out.at = 0;
    render(column, row);
    return out.takeText();
  };
}

/** Writes rows as JSON objects that read back to the same values. Absent fields are left out. */
export function rowJson(schema: Schema): (batch: Batch, row: number) => string {
  const object = objectJson(schema);
  return (batch, row) => {
    out.at = 0;
    object(batch.columns, row);
    return out.takeText();
  };
}

/** Rows as UTF-8. Each array has a buffer of its own, which can be transferred. */
export interface JsonRows {
  readonly bytes: Uint8Array<ArrayBuffer>;
  /** Row i is `offsets[i]` up to `offsets[i + 1]`. */
  readonly offsets: Int32Array<ArrayBuffer>;
}

const holdsJson = ({ type }: Field): boolean => type.kind === "json" || childFields(type).some(holdsJson);

/**
 * As `rowJson`, for a whole batch and with no string made. With `lines`, each row ends in a line feed, and the line
 * breaks that a `json` value has between its tokens become spaces.
 */
export function batchJson(schema: Schema, { lines = false } = {}): (batch: Batch) => JsonRows {
  const object = objectJson(schema);
  const unbreaks = lines && schema.some(holdsJson);
  return ({ columns, length }) => {
    const offsets = new Int32Array(length + 1);
    out.at = 0;
    for (let row = 0; row < length; row++) {
      object(columns, row);
      if (lines) out.byte(0x20);
      offsets[row + 1] = out.at;
    }
    const written = out.bytes.subarray(0, out.at);
    for (const lineBreak of unbreaks ? [0x0a, 0x0d] : []) {
      for (let at = written.indexOf(lineBreak); at >= 0; at = written.indexOf(lineBreak, at)) written[at] = 0x20;
    }
    if (lines) for (let row = 1; row <= length; row++) written[offsets[row] - 1] = 0x0a;
    return { bytes: out.takeBytes(), offsets };
  };
}
