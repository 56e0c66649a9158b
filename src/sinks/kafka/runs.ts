import type { Batch, Column } from "../../data/batch.ts";
import { viewOf } from "../../data/buffers.ts";
import { batchJson } from "../../data/render.ts";
import type { Schema } from "../../data/types.ts";
import { VARIABLE } from "../../data/writer.ts";

/** One run of bytes for each row, or null where `gaps` is not 0. */
export interface Runs {
  readonly bytes: Uint8Array;
  readonly view: DataView;
  readonly starts: Int32Array;
  readonly ends: Int32Array;
  readonly gaps: Uint8Array | undefined;
}

export type RunsOf = (batch: Batch) => Runs;

const QUOTE = 0x22;
/** The length of `{"":`. */
const NAMELESS = 4;

export function runsOf(bytes: Uint8Array, offsets: Int32Array, gaps?: Uint8Array): Runs {
  return { bytes, view: viewOf(bytes), starts: offsets, ends: offsets.subarray(1), gaps };
}

/** -1 for null. */
export function lengthAt(runs: Runs | undefined, row: number): number {
  if (runs === undefined || (runs.gaps !== undefined && runs.gaps[row] !== 0)) return -1;
  return runs.ends[row] - runs.starts[row];
}

/** These fields as a JSON object. */
export function objectRuns(schema: Schema, fields: readonly number[]): RunsOf {
  const json = batchJson(fields.map((index) => schema[index]));
  return ({ length, columns }) => {
    const { bytes, offsets } = json({ length, columns: fields.map((index) => columns[index]) });
    return runsOf(bytes, offsets);
  };
}

/** One field: text and bytes as they are, and any other value as its JSON, without quotes. */
export function fieldRuns(schema: Schema, index: number): RunsOf {
  if (VARIABLE.has(schema[index].type.kind)) {
    return ({ columns }) => {
      const { values, offsets, gaps } = columns[index] as Required<Column>;
      return runsOf(values as Uint8Array, offsets, gaps);
    };
  }
  const object = objectRuns([{ ...schema[index], name: "" }], [0]);
  return ({ length, columns }) => {
    const { bytes, view, starts: offsets } = object({ length, columns: [columns[index]] });
    const [starts, ends] = [new Int32Array(length), new Int32Array(length)];
    for (let row = 0; row < length; row++) {
      const quote = bytes[offsets[row] + NAMELESS] === QUOTE ? 1 : 0;
      starts[row] = offsets[row] + NAMELESS + quote;
      ends[row] = offsets[row + 1] - 1 - quote;
    }
    return { bytes, view, starts, ends, gaps: columns[index].gaps };
  };
}
