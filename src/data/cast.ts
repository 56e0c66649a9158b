import { isDeepStrictEqual } from "node:util";
import { type Column, NULL, PRESENT } from "./batch.ts";
import type { Refusal } from "./errors.ts";
import { Input } from "./read/input.ts";
import { slotOf } from "./read/nested.ts";
import { readSlot } from "./read/slot.ts";
import { skipSpace } from "./read/syntax.ts";
import { valueJson } from "./render.ts";
import type { Field, ValueOptions } from "./types.ts";
import { ColumnWriter, finishColumns, GAP_FAULTS } from "./writer.ts";

export interface Cast {
  /** As long as the input. A refused row is null. It may share memory with the input. */
  readonly column: Column;
  /** By rising row. */
  readonly refused: readonly Refusal[];
}

/** Puts a row's value into the input as JSON, and gives its length. */
type Load = (column: Column, row: number, input: Input) => number;

function loader(from: Field): Load {
  const json = valueJson(from);
  const render: Load = (column, row, input) => input.load(json(column, row));
  const { kind } = from.type;
  if (kind !== "string" && kind !== "decimal" && kind !== "json") return render;
  // These hold their JSON already, but for a string's quotes and escapes.
  const quoted = kind === "string";
  return (column, row, input) => {
    const values = column.values as Uint8Array;
    const offsets = column.offsets as Int32Array;
    input.reserve(offsets[row + 1] - offsets[row] + 2);
    const { bytes } = input;
    let out = 0;
    if (quoted) bytes[out++] = 0x22;
    for (let at = offsets[row], end = offsets[row + 1]; at < end; at++) {
      const byte = values[at];
      if (quoted && (byte < 0x20 || byte === 0x22 || byte === 0x5c)) return render(column, row, input);
      bytes[out++] = byte;
    }
    if (quoted) bytes[out++] = 0x22;
    return out;
  };
}

/** Converts a whole column without text, or gives undefined if a value needs the readers. */
type Shortcut = (column: Column, length: number) => Column | undefined;

const same: Shortcut = (column) => column;

const SHORTCUTS: Readonly<Record<string, Shortcut>> = {
  "decimal to string": same,
  "decimal to json": same,
  "int32 to float64": ({ gaps, values }, length) => ({
    gaps,
    values: new Float64Array((values as Int32Array).subarray(0, length)),
  }),
  "int32 to int64"({ gaps, values }, length) {
    const words = new Int32Array(2 * length);
    for (let row = 0; row < length; row++) {
      words[2 * row] = (values as Int32Array)[row];
      words[2 * row + 1] = words[2 * row] >> 31;
    }
    return { gaps, values: new BigInt64Array(words.buffer) };
  },
  "int64 to int32"(column, length) {
    const words = wordsOf(column, length);
    const values = new Int32Array(length);
    for (let row = 0; row < length; row++) {
      values[row] = words[2 * row];
      if (words[2 * row + 1] !== values[row] >> 31) return undefined;
    }
    return { gaps: column.gaps, values };
  },
  "int64 to float64"(column, length) {
    const words = wordsOf(column, length);
    const values = new Float64Array(length);
    for (let row = 0; row < length; row++) values[row] = words[2 * row + 1] * 2 ** 32 + (words[2 * row] >>> 0);
    return { gaps: column.gaps, values };
  },
};

function wordsOf(column: Column, length: number): Int32Array {
  const values = column.values as BigInt64Array;
  return new Int32Array(values.buffer, values.byteOffset, 2 * length);
}

/**
 * Converts columns by the value rules: the result is that of writing each value as JSON and reading it as `to`.
 * So a `json` column casts to a list, and with items of kind `json` that just splits each array.
 */
export function caster(from: Field, to: Field, options: ValueOptions): (column: Column, length: number) => Cast {
  const shortcut = isDeepStrictEqual(from.type, to.type) ? same : SHORTCUTS[`${from.type.kind} to ${to.type.kind}`];
  const load = loader(from);
  const input = new Input(options);
  const writer = new ColumnWriter(to);
  const slot = slotOf(writer, "has no place in its column");

  function castRow(column: Column, row: number): boolean {
    const gap = column.gaps ? column.gaps[row] : PRESENT;
    if (gap !== PRESENT) {
      writer.gap(row, gap);
      return writer.allows(gap) || input.fail(GAP_FAULTS[gap]) >= 0;
    }
    const end = load(column, row, input);
    input.bytes[end] = 0;
    return readSlot(input, skipSpace(input.bytes, 0), slot, row) >= 0;
  }

  return (column, length) => {
    const gaps = to.nullable && to.optional ? undefined : column.gaps?.subarray(0, length);
    const quick = gaps?.some((gap) => gap !== PRESENT && !writer.allows(gap)) ? undefined : shortcut?.(column, length);
    if (quick) return { column: quick, refused: [] };
    const refused: Refusal[] = [];
    writer.reserve(length);
    for (let row = 0; row < length; row++) {
      if (castRow(column, row)) continue;
      input.within(to.name);
      refused.push({ row, reason: input.reason() });
      writer.gap(row, NULL);
    }
    input.reset();
    return { column: finishColumns([writer], length)[0], refused };
  };
}
