import { packRows, unpackRows } from "../checkpoint/packed-rows.ts";
import type { ClockReading } from "../checkpoint/past.ts";
import type { Batch, Values } from "../data/batch.ts";
import { release } from "../data/buffers.ts";
import { ipcParts } from "../data/ipc.ts";
import { t } from "../data/t.ts";
import type { Schema } from "../data/types.ts";
import { HIDDEN } from "../plan/fields.ts";
import type { TurnReport } from "../runtime/messages.ts";

/** How a batch lies in its body: the size of each part, and places among the columns of all parts. */
interface Layout {
  readonly length: number;
  readonly sizes: readonly number[];
  readonly columns: readonly number[];
  readonly origins: number | undefined;
  readonly watermarks: number | undefined;
}

/** A segment in a spool's file of rows. */
export type RowsHead =
  | { readonly kind: "batch"; readonly output: number; readonly layout: Layout }
  /** The step's watermark before its first turn. */
  | { readonly kind: "opening"; readonly watermark: number }
  /** Ends a turn. Its body, if it has one, holds the `Effects`. */
  | {
      readonly kind: "turn";
      readonly author: string;
      readonly index: number;
      readonly watermark: number;
      readonly clocks: readonly ClockReading[];
    };

/** What a step did in a turn besides giving rows. */
export type Effects = Pick<TurnReport, "refusals" | "letters" | "segments">;

const ORIGINS = t.int32().field(`${HIDDEN}origins`);
const WATERMARKS = t.float64().field(`${HIDDEN}watermarks`);

/** Some columns of a batch, as they were packed together. */
interface Part {
  readonly bytes: Uint8Array;
  readonly length: number;
  /** Columns, or the arrays of origins and watermarks. */
  readonly members: readonly object[];
}

/** Most steps pass most columns on untouched, and those need not be compressed again. */
const partsRead = new WeakMap<object, Part>();
/** Smaller parts are packed again with others, so that a batch does not fall into ever more of them. */
const LEAST_KEPT = 32 * 1024;

/** After a batch that compression has not halved, so many are left plain: it would take longer than their step. */
const LEFT_PLAIN = 31;

/** Packs the rows of one spool, and compresses them where that pays. */
export class Packer {
  #plain = 0;

  pack(schema: Schema, batch: Batch): Uint8Array {
    const rows = { label: "", schema, batch };
    if (this.#plain-- > 0) return packRows(rows, true);
    const packed = packRows(rows);
    const size = ipcParts(schema, batch).reduce((sum, { length }) => sum + length, 0);
    this.#plain = size >= LEAST_KEPT && 2 * packed.length > size ? LEFT_PLAIN : 0;
    return packed;
  }
}

/** Has `write` write a batch. Origins and watermarks travel as two more columns. */
export function packBatch(
  packer: Packer,
  schema: Schema,
  batch: Batch,
  write: (layout: Layout, parts: Uint8Array[]) => void,
): void {
  const { length, origins, watermarks } = batch;
  const items = batch.columns.map((column, at) => ({ member: column as object, field: schema[at], column }));
  if (origins) {
    const values = new Int32Array(origins.buffer, origins.byteOffset, length);
    items.push({ member: origins, field: ORIGINS, column: { values } });
  }
  if (watermarks) items.push({ member: watermarks, field: WATERMARKS, column: { values: watermarks } });
  const members = items.map(({ member }) => member);
  const parts = [...new Set(members.flatMap((member) => partsRead.get(member) ?? []))].filter(
    (part) => part.length === length && part.members.every((member) => members.includes(member)),
  );
  const rest = items.filter(({ member }) => !parts.some((part) => part.members.includes(member)));
  if (rest.length > 0) {
    const rows = {
      schema: rest.map(({ field }) => field),
      batch: { length, columns: rest.map(({ column }) => column) },
    };
    parts.push({ bytes: packer.pack(rows.schema, rows.batch), length, members: rest.map(({ member }) => member) });
  }
  const stored = parts.flatMap((part) => part.members);
  const layout = {
    length,
    sizes: parts.map(({ bytes }) => bytes.length),
    columns: batch.columns.map((column) => stored.indexOf(column)),
    origins: origins && stored.indexOf(origins),
    watermarks: watermarks && stored.indexOf(watermarks),
  };
  write(
    layout,
    parts.map(({ bytes }) => bytes),
  );
  if (rest.length > 0) release([parts[parts.length - 1].bytes.buffer as ArrayBuffer]);
}

export function unpackBatch(layout: Layout, body: Uint8Array): Batch {
  const { length, sizes, origins, watermarks } = layout;
  const stored: object[] = [];
  let at = 0;
  for (const size of sizes) {
    const bytes = body.subarray(at, at + size);
    at += size;
    const members = unpackRows(bytes, "A segment").batch.columns.map((column, index): object => {
      const values = column.values as Values;
      if (stored.length + index === origins) return new Uint32Array(values.buffer, values.byteOffset, length);
      return stored.length + index === watermarks ? values : column;
    });
    const part = { bytes, length, members };
    if (size >= LEAST_KEPT) for (const member of members) partsRead.set(member, part);
    stored.push(...members);
  }
  return {
    length,
    columns: layout.columns.map((index) => stored[index]),
    origins: origins === undefined ? undefined : (stored[origins] as Uint32Array),
    watermarks: watermarks === undefined ? undefined : (stored[watermarks] as Float64Array),
  };
}
