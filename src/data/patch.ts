import { ABSENT, type Column } from "./batch.ts";
import { concatBatches, rowRange, takeColumn } from "./select.ts";
import type { Field } from "./types.ts";
import { ColumnWriter, finishColumns } from "./writer.ts";

export function absentColumn(field: Field, length: number): Column {
  const writer = new ColumnWriter(field);
  writer.reserve(length);
  for (let row = 0; row < length; row++) writer.gap(row, ABSENT);
  return finishColumns([writer], length)[0];
}

/** A new column in which `rows[i]` holds row i of `patch`. */
export function patched(column: Column, length: number, patch: Column, rows: Uint32Array): Column {
  if (rows.length === length) return patch;
  if (rows.length === 0) return column;
  const { columns } = concatBatches([
    { length, columns: [column] },
    { length: rows.length, columns: [patch] },
  ]);
  const picks = rowRange(0, length);
  for (let i = 0; i < rows.length; i++) picks[rows[i]] = length + i;
  return takeColumn(columns[0], picks);
}

/** The rows below `count` that pass a test. */
export function rowsWhere(count: number, test: (row: number) => boolean): Uint32Array {
  const rows = new Uint32Array(count);
  let length = 0;
  for (let row = 0; row < count; row++) if (test(row)) rows[length++] = row;
  return rows.subarray(0, length);
}
