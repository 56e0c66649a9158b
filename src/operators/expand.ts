import type { Batch, Column } from "../data/batch.ts";
import { rowRange, takeColumn } from "../data/select.ts";
import type { OperatorContext } from "./operator.ts";
import { assemble, OUTPUT_BYTES, type Slot, type Work } from "./output.ts";

/** Roughly the bytes that a column's rows from `start` up to `end` take. */
function bytesOf({ values, offsets, children = [] }: Column, start: number, end: number): number {
  const from = offsets ? offsets[start] : start;
  const to = offsets ? offsets[end] : end;
  let bytes = 5 * (end - start) + (values ? values.BYTES_PER_ELEMENT * (to - from) : 0);
  for (const child of children) bytes += bytesOf(child, from, to);
  return bytes;
}

/** An origin, a rank and a watermark. */
const ROW_BYTES = 16;

/**
 * Emits the rows in `made`, each beside the fields of its row in `batch`. Those are copied for each, so a wide
 * row with many results could fill the memory: they go out in parts, with a pause after each.
 */
export function* expand(
  context: OperatorContext,
  slots: readonly Slot[],
  batch: Batch,
  parents: Uint32Array,
  made: readonly Column[],
): Work {
  const copied = slots.flatMap((slot) => (slot.from === "input" ? batch.columns[slot.index] : []));
  const used = made.map((_, index) => slots.some((slot) => slot.from === "made" && slot.index === index));
  let parent = -1;
  let each = 0;
  for (let start = 0, end = 0; start < parents.length; start = end) {
    for (let bytes = 0; end < parents.length && bytes < OUTPUT_BYTES; end++) {
      if (parents[end] !== parent) {
        parent = parents[end];
        each = ROW_BYTES;
        for (const column of copied) each += bytesOf(column, parent, parent + 1);
      }
      bytes += each;
    }
    const part = end - start === parents.length ? undefined : rowRange(start, end);
    const columns = made.map((column, index) => (part && used[index] ? takeColumn(column, part) : column));
    context.emit(assemble(slots, batch, parents.subarray(start, end), columns));
    if (end < parents.length) yield;
  }
}
