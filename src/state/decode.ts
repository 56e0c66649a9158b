import { PRESENT } from "../data/batch.ts";
import type { ColumnWriter } from "../data/writer.ts";
import { copyWords } from "./words.ts";

/** Writes a value that `encoder` pushed into a row of a column, and gives where the next value starts. */
export function decode(view: DataView, start: number, writer: ColumnWriter, row: number): number {
  const head = view.getInt32(start, true);
  const at = start + 4;
  writer.reserve(row + 1);
  if (head < 0) {
    writer.gap(row, -head);
    return at;
  }
  writer.gaps[row] = PRESENT;
  if (writer.width === 8) {
    writer.view.setInt32(8 * row, view.getInt32(at, true), true);
    writer.view.setInt32(8 * row + 4, view.getInt32(at + 4, true), true);
    return at + 8;
  }
  return decodeOther(view, at, head, writer, row);
}

function decodeOther(view: DataView, at: number, head: number, writer: ColumnWriter, row: number): number {
  switch (writer.field.type.kind) {
    case "null":
    case "bool":
      writer.bytes[row] = head;
      return at;
    case "int32":
    case "date":
      copyWords(view, at, writer.view, 4 * row, 4);
      return at + 4;
    case "float32":
      writer.view.setFloat32(4 * row, view.getFloat64(at, true), true);
      return at + 8;
    case "decimal":
    case "string":
    case "json":
    case "bytes": {
      const padded = (head + 3) & ~3;
      writer.reserveBytes(writer.offsets[row] + padded);
      copyWords(view, at, writer.view, writer.offsets[row], padded);
      writer.offsets[row + 1] = writer.offsets[row] + head;
      return at + padded;
    }
    case "list":
      for (let i = 0; i < head; i++) at = decode(view, at, writer.children[0], writer.offsets[row] + i);
      writer.offsets[row + 1] = writer.offsets[row] + head;
      return at;
    default:
      return decodeAll(view, at, writer.children, row);
  }
}

/** A value for each writer. */
export function decodeAll(view: DataView, start: number, writers: readonly ColumnWriter[], row: number): number {
  let at = start;
  for (let i = 0; i < writers.length; i++) at = decode(view, at, writers[i], row);
  return at;
}
