import { ABSENT, type Batch, type Column, NULL } from "../../../data/batch.ts";
import { DELETE, TRUNCATE, UPSERT } from "../../../data/change.ts";
import { takeColumn } from "../../../data/select.ts";
import type { Schema } from "../../../data/types.ts";
import type { Encoded } from "../../sink.ts";
import { Refusals } from "../../sql/admission.ts";
import { GROWING } from "../types.ts";
import { measure } from "./numbers.ts";
import { type Chunk, type Recipe, VECTOR_ROWS } from "./recipe.ts";
import { converter } from "./values.ts";
import { VectorWriter } from "./vectors.ts";

/** Makes the values null that a row's kind of change does not use: they have not been checked. */
function used(column: Column, kinds: Int32Array, last: number): Column {
  const gaps = new Uint8Array(kinds.length);
  for (let row = 0; row < gaps.length; row++) gaps[row] = kinds[row] > last ? NULL : (column.gaps?.[row] ?? 0);
  return { ...column, gaps };
}

function flagsOf({ gaps }: Column, kinds: Int32Array | undefined, length: number) {
  const values = new Uint8Array(length);
  let count = 0;
  for (let row = 0; gaps && row < length; row++) {
    if (gaps[row] !== ABSENT || (kinds !== undefined && kinds[row] !== UPSERT)) continue;
    values[row] = 1;
    count++;
  }
  return { values, count };
}

/** Columns to DuckDB's vectors. Each column is first checked and converted as a whole, so appending cannot fail. */
export function encoderOf(schema: Schema, recipe: Recipe): (batch: Batch) => Encoded<Chunk> {
  const { columns: placed, changes, options } = recipe;
  const conversions = placed.map(({ field, type }) =>
    converter(schema[field].type, type, { ...options, name: schema[field].name }),
  );
  const needed = [...(changes?.key ?? []), changes?.version].map((one) => one?.field);

  return (batch) => {
    const refusals = new Refusals(recipe, batch);
    const converted = placed.map(({ field }, i) =>
      conversions[i](batch.columns[field], batch.length, refusals.of(field)),
    );
    const kept = refusals.kept();
    const rows = (kept ?? batch).length;
    const take = (column: Column) => (kept ? takeColumn(column, kept) : column);
    const kinds = refusals.kinds && (take({ values: refusals.kinds }).values as Int32Array).subarray(0, rows);

    let deletes = 0;
    const truncates: number[] = [];
    for (let row = 0; kinds && row < rows; row++) {
      if (kinds[row] === DELETE) deletes++;
      else if (kinds[row] === TRUNCATE) truncates.push(row);
    }
    const columns = placed.map(({ field, type }, i) => {
      const column = take(converted[i]);
      const mixed = kinds && deletes + truncates.length > 0;
      return { type, column: mixed ? used(column, kinds, needed.includes(field) ? DELETE : UPSERT) : column };
    });
    const flags = placed.map(({ field, flagged }) =>
      flagged ? flagsOf(take({ gaps: batch.columns[field].gaps }), kinds, rows) : undefined,
    );
    const all = [
      ...(kinds ? [{ type: { name: "INTEGER" }, column: { values: kinds } }] : []),
      ...columns,
      ...flags.flatMap((column) => (column ? { type: { name: "BOOLEAN" }, column } : [])),
    ];

    const writer = new VectorWriter();
    const slices = Array.from({ length: Math.ceil(rows / VECTOR_ROWS) }, (_, i) =>
      all.map(({ type, column }) => writer.write(type, column, i * VECTOR_ROWS, Math.min(rows, (i + 1) * VECTOR_ROWS))),
    );
    const bytes = writer.finish();
    const absent = flags.map((flag) => flag?.count ?? 0);
    const extents = columns.map(({ type, column }) => (type.name === GROWING ? measure(column, rows) : undefined));
    return {
      chunk: { bytes, rows, slices, absent, extents, deletes, truncates },
      buffers: [bytes.buffer as ArrayBuffer],
      refused: refusals.list(),
    };
  };
}
