import { ABSENT, type Batch, type Column, type Values } from "./batch.ts";
import { dateText, timestampText, timeText } from "./calendar.ts";
import type { DataType, Field, Schema } from "./types.ts";
import { textReader } from "./values.ts";

type Render = (column: Column, row: number) => string;

function floatJson(value: number): string {
  if (!Number.isFinite(value)) return `"${value}"`;
  return Object.is(value, -0) ? "-0" : String(value);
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

function objectJson(schema: Schema): (columns: readonly Column[], row: number) => string {
  const keys = schema.map((field) => `${JSON.stringify(field.name)}:`);
  const values = schema.map(valueJson);
  return (columns, row) => {
    let text = "";
    for (let i = 0; i < keys.length; i++) {
      if (columns[i].gaps?.[row] !== ABSENT) text += `${text && ","}${keys[i]}${values[i](columns[i], row)}`;
    }
    return `{${text}}`;
  };
}

function presentJson(type: DataType): Render {
  switch (type.kind) {
    case "null":
      return () => "null";
    case "bool":
      return (column, row) => ((column.values as Uint8Array)[row] ? "true" : "false");
    case "int32":
    case "int64":
      return (column, row) => String((column.values as Values)[row]);
    case "float32":
      return (column, row) => floatJson(shortened((column.values as Float32Array)[row]));
    case "float64":
      return (column, row) => floatJson((column.values as Float64Array)[row]);
    case "decimal":
    case "json":
      return textReader();
    case "string":
    case "bytes": {
      const text = textReader(type.kind === "bytes" ? "base64" : "utf8");
      return (column, row) => JSON.stringify(text(column, row));
    }
    case "date":
      return (column, row) => `"${dateText((column.values as Int32Array)[row])}"`;
    case "time":
      return (column, row) => `"${timeText(Number((column.values as BigInt64Array)[row]))}"`;
    case "timestamp":
    case "localTimestamp": {
      const zone = type.kind === "timestamp" ? "Z" : "";
      return (column, row) => `"${timestampText((column.values as BigInt64Array)[row])}${zone}"`;
    }
    case "list": {
      const item = valueJson(type.item);
      return (column, row) => {
        const offsets = column.offsets as Int32Array;
        const [items] = column.children as Column[];
        let text = "";
        for (let at = offsets[row]; at < offsets[row + 1]; at++) text += `${text && ","}${item(items, at)}`;
        return `[${text}]`;
      };
    }
    case "record": {
      const object = objectJson(type.fields);
      return (column, row) => object(column.children as Column[], row);
    }
  }
}

/** Writes a field's values as JSON that reads back to the same values. Any gap is `null`. */
export function valueJson(field: Field): Render {
  const render = presentJson(field.type);
  return (column, row) => (column.gaps?.[row] ? "null" : render(column, row));
}

/** Writes rows as JSON objects that read back to the same values. Absent fields are left out. */
export function rowJson(schema: Schema): (batch: Batch, row: number) => string {
  const object = objectJson(schema);
  return (batch, row) => object(batch.columns, row);
}
