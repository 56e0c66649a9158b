import { NULL, PRESENT } from "../../data/batch.ts";
import { OnceflowError } from "../../data/errors.ts";
import { MAX_SCALE } from "../../data/read/numbers.ts";
import type { ColumnWriter } from "../../data/writer.ts";
import { fieldOf, indexOf, misuse } from "../../plan/fields.ts";
import { wordsOf } from "../../state/encode.ts";
import { copyWords } from "../../state/words.ts";
import {
  type Accumulator,
  type Aggregate,
  addCount,
  type BoundAggregate,
  type Cell,
  callText,
  resultOf,
  skippingGaps,
  unsuited,
} from "./aggregate.ts";
import { type Decimal, decimalText, meanOf } from "./decimal.ts";
import { DECIMAL_TOTAL_BYTES, DecimalTotal } from "./decimal-total.ts";
import { valueWriter } from "./fold.ts";

type ResultKind = "int64" | "float64" | "decimal";
interface Values {
  int64: bigint;
  float64: number;
  decimal: string;
}

/* The fixed part is the count of values, then their sum: a double, a decimal, or an integer of three words, which cannot overflow. */
const SUM = 8;
const WORD = 2 ** 32;

/** Adds `high * 2 ** 32 + low`. */
function addInteger(view: DataView, at: number, high: number, low: number): void {
  const lower = view.getUint32(at, true) + low;
  view.setUint32(at, lower, true);
  if (high === 0 && lower < WORD) return;
  const upper = view.getUint32(at + 4, true) + high + (lower >= WORD ? 1 : 0);
  view.setUint32(at + 4, upper, true);
  view.setInt32(at + 8, view.getInt32(at + 8, true) + Math.floor(upper / WORD), true);
}

function writeFloat(writer: ColumnWriter, row: number, value: number): void {
  writer.gaps[row] = PRESENT;
  writer.view.setFloat64(8 * row, value, true);
}

/** How a sum of one kind is kept. `at` is where it starts in a cell. */
interface Total extends Omit<Accumulator, "write"> {
  exact?(cell: Cell): Decimal;
}

function integerTotal(index: number, wide: boolean, at: number): Total {
  return {
    adder(batch) {
      const words = wordsOf(batch.columns[index]);
      return (cell, row) => {
        const { view } = cell.table;
        addCount(view, cell.at + at - SUM, 1);
        if (wide) addInteger(view, cell.at + at, words[2 * row + 1], words[2 * row] >>> 0);
        else addInteger(view, cell.at + at, words[row] >> 31, words[row] >>> 0);
      };
    },
    merge({ view, at: into }, { view: other, at: from }) {
      addInteger(view, into + at, other.getUint32(from + at + 4, true), other.getUint32(from + at, true));
      view.setInt32(into + at + 8, view.getInt32(into + at + 8, true) + other.getInt32(from + at + 8, true), true);
    },
    exact: ({ view, at: cell }) => ({
      units: (BigInt(view.getInt32(cell + at + 8, true)) << 64n) + view.getBigUint64(cell + at, true),
      scale: 0,
    }),
  };
}

function floatTotal(index: number, at: number): Total {
  return {
    adder(batch) {
      const values = batch.columns[index].values as Float64Array;
      return (cell, row) => {
        addCount(cell.table.view, cell.at + at - SUM, 1);
        addCount(cell.table.view, cell.at + at, values[row]);
      };
    },
    merge: (into, from) => addCount(into.view, into.at + at, from.view.getFloat64(from.at + at, true)),
  };
}

function decimalTotal(index: number, at: number): Total {
  const total = new DecimalTotal(at, at - SUM);
  return {
    adder(batch) {
      const add = total.adder(batch.columns[index]);
      return (cell, row) => {
        addCount(cell.view, cell.at + at - SUM, 1);
        add(cell, row);
      };
    },
    merge: (into, from) => total.merge(into, from),
    drop: (cell) => total.drop(cell),
    exact: (cell) => total.exact(cell),
  };
}

function overflow(result: string, field: string, remedy: string): OnceflowError {
  const message = `The sum ${JSON.stringify(result)} of ${JSON.stringify(field)} does not fit its type. ${remedy}`;
  return new OnceflowError("fatal", "SUM_OVERFLOW", message);
}

function summing(name: "sum" | "avg", field: string, as: ResultKind | undefined): Aggregate<never, never>["bind"] {
  return (schema): BoundAggregate => {
    const source = fieldOf(schema, field);
    const { kind } = source.type;
    const integer = kind === "int32" || kind === "int64";
    const float = kind === "float32" || kind === "float64";
    if (!integer && !float && kind !== "decimal") throw unsuited(name, source, "numbers");
    const usual =
      float || (name === "avg" && kind === "int32") ? "float64" : integer && name === "sum" ? "int64" : "decimal";
    const result = as ?? usual;
    if (![usual, "float64", ...(float ? [] : ["decimal"])].includes(result)) {
      throw misuse(`The ${name} of ${JSON.stringify(field)}, which is ${kind}, cannot be given as ${result}.`);
    }
    return {
      text: callText(name, schema, field),
      result: resultOf(source, { kind: result }),
      bytes: SUM + (integer ? 12 : float ? 8 : DECIMAL_TOTAL_BYTES),
      combines: integer,
      create(input, offset) {
        const index = indexOf(input, field);
        const at = offset + SUM;
        const total = integer
          ? integerTotal(index, kind === "int64", at)
          : (float ? floatTotal : decimalTotal)(index, at);
        const writeValue = valueWriter();
        return {
          adder: (batch) => skippingGaps(batch.columns[index].gaps, total.adder(batch)),
          merge(into, from) {
            addCount(into.view, into.at + offset, from.view.getFloat64(from.at + offset, true));
            total.merge(into, from);
          },
          write(cell, writer, row) {
            const { view } = cell;
            const count = view.getFloat64(cell.at + offset, true);
            if (count === 0) return writer.gap(row, NULL);
            if (!total.exact)
              return writeFloat(writer, row, view.getFloat64(cell.at + at, true) / (name === "avg" ? count : 1));
            if (result === "int64") {
              if (view.getInt32(cell.at + at + 8, true) !== view.getInt32(cell.at + at + 4, true) >> 31) {
                throw overflow(
                  writer.field.name,
                  field,
                  'Give sum the option { as: "decimal" }, which keeps its state.',
                );
              }
              writer.gaps[row] = PRESENT;
              return copyWords(view, cell.at + at, writer.view, 8 * row, 8);
            }
            const sum = total.exact(cell);
            if (result === "float64")
              return writeFloat(writer, row, Number(decimalText(sum)) / (name === "avg" ? count : 1));
            const text = decimalText(name === "avg" ? meanOf(sum, count) : sum);
            // A text this short is within a decimal's limits, and needs no check.
            if (text.length <= MAX_SCALE) {
              writer.gaps[row] = PRESENT;
              return writer.setText(row, text);
            }
            try {
              writeValue(writer, row, text);
            } catch {
              throw overflow(writer.field.name, field, "It has more digits than a decimal can hold.");
            }
          },
          drop: total.drop,
        };
      },
    };
  };
}

/**
 * The sum: an int64 for integers, a float64 for floats and a decimal for decimals, or as `as` says. It is exact but
 * for floats, and one that does not fit stops the run.
 */
export function sum<const F extends string>(field: F): Aggregate<F, { sum: F }>;
export function sum<const F extends string, As extends ResultKind>(
  field: F,
  options: { readonly as: As },
): Aggregate<F, { over: F; gives: Values[As] }>;
export function sum(field: string, options: { readonly as?: ResultKind } = {}): Aggregate {
  return { reads: [field], bind: summing("sum", field, options.as) };
}

/** The mean: a float64 for int32 and floats, and for int64 and decimals a decimal with up to 16 more places. */
export function avg<const F extends string>(field: F): Aggregate<F, { avg: F }>;
export function avg<const F extends string, As extends "float64" | "decimal">(
  field: F,
  options: { readonly as: As },
): Aggregate<F, { over: F; gives: Values[As] }>;
export function avg(field: string, options: { readonly as?: ResultKind } = {}): Aggregate {
  return { reads: [field], bind: summing("avg", field, options.as) };
}
