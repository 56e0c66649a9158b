import { type Column, NULL } from "../data/batch.ts";
import type { DataType } from "../data/types.ts";
import { pushCanonicalDecimal } from "./decimal-key.ts";
import type { Words } from "./words.ts";

/** Pushes one row's value. */
export type Encoder = (words: Words, row: number) => void;

/**
 * - `exact`: the value comes back as it was.
 * - `key`: equal values give equal words, so absent becomes null, -0 becomes 0 and 1.00 becomes 1.
 */
export type Fidelity = "exact" | "key";

export function wordsOf(column: Column): Int32Array {
  const values = column.values as Int32Array;
  return new Int32Array(values.buffer, values.byteOffset, values.byteLength >> 2);
}

function presentEncoder(type: DataType, column: Column, fidelity: Fidelity): Encoder {
  const offsets = column.offsets as Int32Array;
  const children = column.children as readonly Column[];
  switch (type.kind) {
    case "null":
      return (words) => words.push(-NULL);
    case "bool": {
      const values = column.values as Uint8Array;
      return (words, row) => words.push(values[row]);
    }
    case "int32":
    case "date": {
      const values = column.values as Int32Array;
      return (words, row) => words.push(0).push(values[row]);
    }
    case "int64":
    case "time":
    case "timestamp":
    case "localTimestamp": {
      const halves = wordsOf(column);
      return (words, row) => {
        words.push(0).push(halves[2 * row]);
        words.push(halves[2 * row + 1]);
      };
    }
    case "float32":
    case "float64": {
      const values = column.values as Float64Array;
      if (fidelity === "exact") return (words, row) => words.push(0).pushFloat(values[row]);
      return (words, row) => words.push(0).pushCanonicalFloat(values[row]);
    }
    case "decimal":
    case "string":
    case "json":
    case "bytes": {
      const bytes = column.values as Uint8Array;
      return type.kind === "decimal" && fidelity === "key"
        ? (words, row) => pushCanonicalDecimal(words, bytes, offsets[row], offsets[row + 1])
        : (words, row) => words.pushBytes(bytes, offsets[row], offsets[row + 1]);
    }
    case "list": {
      const item = encoder(type.item.type, children[0], fidelity);
      return (words, row) => {
        words.push(offsets[row + 1] - offsets[row]);
        for (let at = offsets[row]; at < offsets[row + 1]; at++) item(words, at);
      };
    }
    case "record": {
      const fields = inSequence(type.fields.map((field, i) => encoder(field.type, children[i], fidelity)));
      return (words, row) => fields(words.push(0), row);
    }
  }
}

/**
 * A value starts with a word that is negative for a gap, and otherwise its length, its truth or 0. So each value
 * says where it ends, and no sequence of them reads two ways.
 */
export function encoder(type: DataType, column: Column, fidelity: Fidelity): Encoder {
  const present = presentEncoder(type, column, fidelity);
  const gaps = column.gaps;
  if (!gaps) return present;
  return (words, row) => {
    if (gaps[row]) words.push(fidelity === "key" ? -NULL : -gaps[row]);
    else present(words, row);
  };
}

export function inSequence(encoders: readonly Encoder[]): Encoder {
  if (encoders.length === 1) return encoders[0];
  return (words, row) => {
    for (let i = 0; i < encoders.length; i++) encoders[i](words, row);
  };
}
