import { ABSENT, type Batch, type Column } from "../../../data/batch.ts";
import { rowRange, takeColumn } from "../../../data/select.ts";
import type { Schema } from "../../../data/types.ts";
import type { Encoded } from "../../sink.ts";
import { passageOf } from "../types.ts";
import { array } from "./arrays.ts";
import { type Chunk, FLAGS_PER_MASK, type Recipe } from "./recipe.ts";
import { rowWriter, type Width } from "./rows.ts";
import { scalar, WIDTHS } from "./scalars.ts";

/** Sets a bit for each absent value, and counts them. */
function flagAbsent(gaps: Uint8Array | undefined, length: number, mask: Int32Array, bit: number): number {
  let count = 0;
  for (let row = 0; gaps && row < length; row++) {
    if (gaps[row] !== ABSENT) continue;
    mask[row] |= bit;
    count++;
  }
  return count;
}

/** Columns to rows of a binary COPY. Each column is first checked and converted as a whole, so writing cannot fail. */
export function encoderOf(schema: Schema, recipe: Recipe): (batch: Batch) => Encoded<Chunk> {
  const { options, countsBytes, homeless } = recipe;
  const conversions = recipe.columns.map(({ field, type }) => {
    const { name, type: from } = schema[field];
    return (type.delimiter ? array : scalar)(from, type, { ...options, name, countsBytes });
  });
  const flagged = recipe.columns.filter((column) => column.flagged);
  const maskWidths = Array.from({ length: Math.ceil(flagged.length / FLAGS_PER_MASK) }, (): Width => 4);
  const widths = recipe.columns.map(({ type }) => (type.delimiter ? "variable" : WIDTHS[passageOf(type).wire]));
  const write = rowWriter([...maskWidths, ...widths], true);

  return (batch) => {
    const reasons = new Map<number, string>();
    const refuse = (row: number, reason: string) => {
      if (!reasons.has(row)) reasons.set(row, reason);
    };
    for (const { field, reason } of recipe.unplaced) {
      const { gaps } = batch.columns[field];
      for (let row = 0; row < batch.length; row++) if (gaps?.[row] !== ABSENT) refuse(row, reason);
    }
    if (homeless) for (let row = 0; row < batch.length; row++) refuse(row, homeless);

    let columns = recipe.columns.map(({ field }, i) => conversions[i](batch.columns[field], batch.length, refuse));
    let gaps: readonly Column[] = flagged.map(({ field }) => ({ gaps: batch.columns[field].gaps }));
    const length = batch.length - reasons.size;
    if (reasons.size > 0) {
      const kept = rowRange(0, batch.length).filter((row) => !reasons.has(row));
      columns = columns.map((column) => takeColumn(column, kept));
      gaps = gaps.map((column) => takeColumn(column, kept));
    }

    const masks = maskWidths.map(() => new Int32Array(length));
    const absent = gaps.map((column, flag) =>
      flagAbsent(column.gaps, length, masks[Math.floor(flag / FLAGS_PER_MASK)], 1 << (flag % FLAGS_PER_MASK)),
    );
    const { bytes, offsets } = write([...masks.map((values) => ({ values })), ...columns], length);
    return {
      chunk: { bytes, offsets, absent },
      buffers: [bytes.buffer as ArrayBuffer, offsets.buffer as ArrayBuffer],
      refused: [...reasons].map(([row, reason]) => ({ row, reason })).sort((a, b) => a.row - b.row),
    };
  };
}
