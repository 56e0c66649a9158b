import { ABSENT, type Column } from "./batch.ts";
import { concatBatches, rowRange, takeColumn } from "./select.ts";
import type { Field } from "./types.ts";
import { childFields, FIXED, VARIABLE } from "./writer.ts";

/** Its arrays share one buffer of zeros, as columns never change. */
export function absentColumn(field: Field, length: number): Column {
  const gaps = new Uint8Array(length).fill(ABSENT);
  const zeros = new ArrayBuffer(8 * length + 8);
  const of = ({ type }: Field, rows: number): Column => {
    const Values = FIXED[type.kind] ?? (VARIABLE.has(type.kind) ? Uint8Array : undefined);
    const runs = type.kind === "list" || VARIABLE.has(type.kind);
    const nested = type.kind === "list" || type.kind === "record";
    return {
      gaps: rows > 0 ? gaps : undefined,
      values: Values && new Values(zeros, 0, runs ? 0 : rows),
      offsets: runs ? new Int32Array(zeros, 0, rows + 1) : undefined,
      children: nested ? childFields(type).map((child) => of(child, runs ? 0 : rows)) : undefined,
    };
  };
  return of(field, length);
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
