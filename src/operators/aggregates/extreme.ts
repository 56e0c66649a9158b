import { NULL } from "../../data/batch.ts";
import type { Field } from "../../data/types.ts";
import { valueReader } from "../../data/values.ts";
import { FIXED } from "../../data/writer.ts";
import { fieldOf, indexOf } from "../../plan/fields.ts";
import { decode } from "../../state/decode.ts";
import { encoder } from "../../state/encode.ts";
import { copyWords, Words } from "../../state/words.ts";
import { type Accumulator, type Aggregate, type Cell, callText, resultOf, skippingGaps } from "./aggregate.ts";
import { folding } from "./fold.ts";
import { type Compare, compareNumbers, comparing } from "./order.ts";

/* The fixed part is a word that says whether there is a value, then the value as `encoder` pushes it. */
const VALUE = 4;
const VALUE_BYTES = 12;

type CompareStored = (a: DataView, i: number, b: DataView, j: number) => number;

function storedOrder({ type: { kind } }: Field): CompareStored {
  if (kind === "bool") return (a, i, b, j) => a.getInt32(i, true) - b.getInt32(j, true);
  if (kind === "int32" || kind === "date") return (a, i, b, j) => a.getInt32(i + 4, true) - b.getInt32(j + 4, true);
  if (kind === "float32" || kind === "float64") {
    return (a, i, b, j) => compareNumbers(a.getFloat64(i + 4, true), b.getFloat64(j + 4, true));
  }
  return (a, i, b, j) =>
    a.getInt32(i + 8, true) - b.getInt32(j + 8, true) || a.getUint32(i + 4, true) - b.getUint32(j + 4, true);
}

function fixedExtreme(field: Field, index: number, sign: number, offset: number): Accumulator {
  const compare = storedOrder(field);
  const words = new Words();
  const value = new DataView(new ArrayBuffer(VALUE_BYTES));
  const offer = ({ view, at }: Cell, from: DataView, start: number) => {
    if (view.getInt32(at + offset, true) && sign * compare(from, start, view, at + offset + VALUE) <= 0) return;
    view.setInt32(at + offset, 1, true);
    copyWords(from, start, view, at + offset + VALUE, VALUE_BYTES);
  };
  return {
    adder(batch) {
      // As a key, -0 is 0, so the order of rows cannot matter.
      const encode = encoder(field.type, batch.columns[index], "key");
      return skippingGaps(batch.columns[index].gaps, (cell, row) => {
        encode(words.cut(), row);
        words.store(value, 0);
        offer(cell, value, 0);
      });
    },
    merge(into, { view, at }) {
      if (view.getInt32(at + offset, true)) offer(into, view, at + offset + VALUE);
    },
    write({ view, at }, writer, row) {
      if (view.getInt32(at + offset, true)) decode(view, at + offset + VALUE, writer, row);
      else writer.gap(row, NULL);
    },
  };
}

function variableExtreme(field: Field, index: number, beats: Compare, offset: number): Accumulator {
  const read = valueReader(field);
  return folding<unknown>(
    {
      state: field,
      adder: (batch) => (best, row) => {
        const value = read(batch.columns[index], row) ?? undefined;
        return value !== undefined && (best === undefined || beats(value, best) > 0) ? value : undefined;
      },
      merge: (a, b) => (beats(b, a) > 0 ? b : a),
      result: (best) => best ?? null,
    },
    offset,
  );
}

function extreme<F extends string>(name: string, sign: number, field: F): Aggregate<F, { value: F }> {
  return {
    reads: [field],
    bind(schema) {
      const source = fieldOf(schema, field);
      const compare = comparing(name, source);
      const fixed = source.type.kind in FIXED;
      return {
        text: callText(name, schema, field),
        result: resultOf(source),
        bytes: fixed ? VALUE + VALUE_BYTES : 4,
        combines: fixed,
        create: (input, offset) =>
          fixed
            ? fixedExtreme(source, indexOf(input, field), sign, offset)
            : variableExtreme(source, indexOf(input, field), (a, b) => sign * compare(a, b), offset),
      };
    },
  };
}

/** The least value. Text is ordered by code point. */
export function min<const F extends string>(field: F): Aggregate<F, { value: F }> {
  return extreme("min", -1, field);
}

/** The greatest value. Text is ordered by code point. */
export function max<const F extends string>(field: F): Aggregate<F, { value: F }> {
  return extreme("max", 1, field);
}
