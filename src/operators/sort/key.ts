import type { Batch, Column } from "../../data/batch.ts";
import { bufferOf } from "../../data/buffers.ts";
import type { DataType, Schema } from "../../data/types.ts";
import { indexOf } from "../../plan/fields.ts";
import { type Encoder, inSequence, wordsOf } from "../../state/encode.ts";
import type { Words } from "../../state/words.ts";

export interface SortField {
  readonly name: string;
  readonly descending: boolean;
}

const SIGN = 1 << 31;
const scratch = new DataView(new ArrayBuffer(8));

function invert({ items, length }: Words, from: number): void {
  for (let at = from; at < length; at++) items[at] = ~items[at];
}

/** Three bytes a word, and then how many of them count, or 4 if more follow. */
function pushBytes(words: Words, bytes: Uint8Array, start: number, end: number): void {
  for (let at = start; ; at += 3) {
    const left = Math.min(4, end - at);
    const three = (left > 0 ? bytes[at] << 24 : 0) | (left > 1 ? bytes[at + 1] << 16 : 0);
    words.push((three | (left > 2 ? bytes[at + 2] << 8 : 0) | left) ^ SIGN);
    if (left < 4) return;
  }
}

/** NaN is greater than any number, as in PostgreSQL. */
function pushFloat(words: Words, value: number): void {
  if (Number.isNaN(value)) return void words.push(~SIGN).push(0);
  scratch.setFloat64(0, Math.abs(value));
  const from = words.length;
  words.push(scratch.getInt32(0)).push(scratch.getInt32(4) ^ SIGN);
  if (value < 0) invert(words, from);
}

/** The sign, the place of the first digit, and the digits. */
function pushDecimal(words: Words, text: string): void {
  const [, minus, whole, fraction = "", power = "0"] = /^(-?)\+?(\d*)\.?(\d*)(?:e(.+))?$/i.exec(text) as string[];
  const all = whole + fraction;
  const first = all.search(/[1-9]/);
  if (first < 0) return void words.push(0);
  const from = words.push(minus ? -1 : 1).length;
  pushFloat(words, whole.length - first + Number(power));
  let end = all.length;
  while (all[end - 1] === "0") end--;
  pushBytes(words, Buffer.from(all), first, end);
  if (minus) invert(words, from);
}

function valueEncoder({ kind }: DataType, column: Column): Encoder {
  const offsets = column.offsets as Int32Array;
  const numbers = column.values as Float64Array;
  const bytes = column.values as Uint8Array;
  switch (kind) {
    case "bool":
    case "int32":
    case "date":
      return (words, row) => words.push(numbers[row]);
    case "float32":
    case "float64":
      return (words, row) => pushFloat(words, numbers[row]);
    case "string":
    case "bytes":
      return (words, row) => pushBytes(words, bytes, offsets[row], offsets[row + 1]);
    case "decimal": {
      const text = bufferOf(bytes);
      return (words, row) => pushDecimal(words, text.toString("latin1", offsets[row], offsets[row + 1]));
    }
    case "null":
      return () => {};
    default: {
      const halves = wordsOf(column);
      return (words, row) => words.push(halves[2 * row + 1]).push(halves[2 * row] ^ SIGN);
    }
  }
}

/** For each batch, an encoder of words that compare, as signed numbers, as the rows do. Null is the greatest value. */
export function sortKeys(schema: Schema, fields: readonly SortField[]): (batch: Batch) => Encoder {
  return (batch) =>
    inSequence(
      fields.map(({ name, descending }) => {
        const index = indexOf(schema, name);
        const { type, nullable, optional } = schema[index];
        const column = batch.columns[index];
        const value = valueEncoder(type, column);
        return (words, row) => {
          const from = words.length;
          const gap = column.gaps?.[row];
          if (nullable || optional) words.push(gap ? 1 : 0);
          if (!gap) value(words, row);
          if (descending) invert(words, from);
        };
      }),
    );
}

/** Compares two records, each its length, its key's length and then its key. No key is the start of another. */
export function compareRecords(a: Int32Array, atA: number, b: Int32Array, atB: number): number {
  const end = 2 + Math.min(a[atA + 1], b[atB + 1]);
  for (let i = 2; i < end; i++) if (a[atA + i] !== b[atB + i]) return a[atA + i] < b[atB + i] ? -1 : 1;
  return 0;
}
