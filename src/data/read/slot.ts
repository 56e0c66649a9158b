import { NULL } from "../batch.ts";
import { type ColumnWriter, GAP_FAULTS } from "../writer.ts";
import type { Input, Reader } from "./input.ts";
import { isNull, NOT_JSON } from "./syntax.ts";
import { readJson } from "./text.ts";

/** A column and the reader that fills it. */
export interface Slot {
  readonly writer: ColumnWriter;
  readonly read: Reader;
}

/** Reads a value that starts with `n`. */
export function readNull(input: Input, at: number, writer: ColumnWriter, row: number): number {
  if (!isNull(input, at)) return input.fail(NOT_JSON);
  if (writer.field.nullable) {
    writer.gap(row, NULL);
    return at + 4;
  }
  if (writer.field.type.kind !== "json") return input.fail(GAP_FAULTS[NULL]);
  writer.gaps[row] = 0;
  return readJson(input, at, writer, row);
}

/** Reads any value, null included. */
export function readSlot(input: Input, at: number, slot: Slot, row: number): number {
  const { writer } = slot;
  if (input.bytes[at] === 0x6e) return readNull(input, at, writer, row);
  writer.gaps[row] = 0;
  return slot.read(input, at, writer, row);
}
