import { tally } from "../../tally.ts";
import { Cells, type Dialect, isBlankRow, rowEnd, withoutReturn } from "./rows.ts";

/** PostgreSQL's tables have at most 1,600. */
export const MAX_COLUMNS = 4096;
const MOST_ROWS = 200;

/** One of a file's first rows that are not blank. */
export interface SampleRow {
  readonly line: number;
  readonly start: number;
  readonly end: number;
  /** Where the next row starts, and on which line. */
  readonly next: { readonly at: number; readonly line: number };
  /** Without surrounding space. None if a quote is broken. */
  readonly cells: readonly string[];
  /** The fields up to the last that is not empty. */
  readonly used: number;
}

export interface Sample {
  readonly dialect: Dialect;
  readonly rows: readonly SampleRow[];
  /** The commonest number of fields. */
  readonly width: number;
}

/** The commonest of some numbers, and of those the largest. */
export function commonest(numbers: readonly number[]): number {
  return [...tally(numbers)].sort((a, b) => b[1] - a[1] || b[0] - a[0])[0]?.[0] ?? 0;
}

/** Reads rows from a place in the start of a file. `final`: the file ends with these bytes. */
export function sampleOf(bytes: Buffer, from: SampleRow["next"], dialect: Dialect, final: boolean): Sample {
  const splitter = new Cells(dialect, Math.min(MAX_COLUMNS, bytes.length) + 1);
  const rows: SampleRow[] = [];
  for (let { at: start, line } = from; start < bytes.length && rows.length < MOST_ROWS; ) {
    const stop = rowEnd(bytes, start, dialect, final);
    if (stop < 0) break;
    const next = { at: Math.min(stop + 1, bytes.length), line };
    for (let at = start; at < next.at; at++) if (bytes[at] === dialect.newline) next.line++;
    const end = withoutReturn(bytes, start, stop);
    if (!isBlankRow(bytes, start, end, dialect)) {
      const length = Math.min(splitter.split(bytes, start, end), MAX_COLUMNS + 1);
      const cells = Array.from({ length }, (_, cell) => splitter.text(bytes, cell).trim());
      rows.push({ line, start, end, next, cells, used: cells.findLastIndex((cell) => cell !== "") + 1 });
    }
    ({ at: start, line } = next);
  }
  return { dialect, rows, width: commonest(rows.map(({ cells }) => cells.length).filter((count) => count > 0)) };
}

/** A number, a date or a time, in any spelling. */
export function isFigure(cell: string): boolean {
  return /^[+-]?\d[\d.,:/ TZ+-]*$/.test(cell);
}

/** The fields of a column that are not empty. */
export function columnOf(rows: readonly SampleRow[], column: number): string[] {
  return rows.map(({ cells }) => cells[column] ?? "").filter((cell) => cell !== "");
}
