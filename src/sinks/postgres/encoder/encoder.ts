import { ABSENT, type Batch, type Column, NULL } from "../../../data/batch.ts";
import { DELETE, UPSERT } from "../../../data/change.ts";
import { takeColumn } from "../../../data/select.ts";
import type { Schema } from "../../../data/types.ts";
import type { Encoded } from "../../sink.ts";
import { Refusals } from "../../sql/admission.ts";
import { passageOf } from "../types.ts";
import { type Chunk, FLAGS_PER_MASK, type Recipe } from "./recipe.ts";
import { rowWriter, type Width } from "./rows.ts";
import { converter, WIDTHS } from "./scalars.ts";

/** Sets a bit for each absent value, and counts them. */
function flagAbsent({ gaps }: Column, kinds: Int32Array | undefined, mask: Int32Array, bit: number): number {
  let count = 0;
  for (let row = 0; gaps && row < mask.length; row++) {
    if (gaps[row] !== ABSENT || (kinds !== undefined && kinds[row] !== UPSERT)) continue;
    mask[row] |= bit;
    count++;
  }
  return count;
}

function lacks({ gaps }: Column, defaulted: boolean, kinds: Int32Array | undefined, length: number): boolean {
  for (let row = 0; gaps && row < length; row++) {
    if ((gaps[row] === NULL || (gaps[row] === ABSENT && !defaulted)) && (!kinds || kinds[row] === UPSERT)) return true;
  }
  return false;
}

function countKinds(kinds: Int32Array | undefined, length: number): Pick<Chunk, "deletes" | "truncates"> {
  let deletes = 0;
  let truncates = 0;
  for (let row = 0; kinds && row < length; row++) {
    if (kinds[row] === UPSERT) continue;
    if (kinds[row] === DELETE) deletes++;
    else truncates++;
  }
  return { deletes, truncates };
}

/** Columns to rows of a binary COPY. Each column is first checked and converted as a whole, so writing cannot fail. */
export function encoderOf(schema: Schema, recipe: Recipe): (batch: Batch) => Encoded<Chunk> {
  const { options, countsBytes, changes } = recipe;
  const kindField = changes?.kind ?? -1;
  const conversions = recipe.columns.map(({ field, type }) => {
    const { name, type: from } = schema[field];
    return converter(from, type, { ...options, name, countsBytes });
  });
  const flagged = recipe.columns.filter((column) => column.flagged);
  const maskWidths = Array.from({ length: Math.ceil(flagged.length / FLAGS_PER_MASK) }, (): Width => 4);
  const widths = recipe.columns.map(({ type }): Width => {
    if (type.delimiter) return "variable";
    return recipe.binaryJsonb && type.name === "jsonb" ? "jsonb" : WIDTHS[passageOf(type).wire];
  });
  const write = rowWriter([...(kindField < 0 ? [] : [4 as const]), ...maskWidths, ...widths], true);

  return (batch) => {
    const refusals = new Refusals(recipe, batch);
    let { kinds } = refusals;
    let columns = recipe.columns.map(({ field }, i) =>
      conversions[i](batch.columns[field], batch.length, refusals.of(field)),
    );
    const lacking = recipe.required.some(({ field, defaulted }) =>
      lacks(batch.columns[field], defaulted, kinds, batch.length),
    );
    let gaps: readonly Column[] = flagged.map(({ field }) => ({ gaps: batch.columns[field].gaps }));
    const kept = refusals.kept();
    const length = (kept ?? batch).length;
    if (kept) {
      columns = columns.map((column) => takeColumn(column, kept));
      gaps = gaps.map((column) => takeColumn(column, kept));
      kinds &&= takeColumn({ values: kinds }, kept).values as Int32Array;
    }

    const masks = maskWidths.map(() => new Int32Array(length));
    const absent = gaps.map((column, flag) =>
      flagAbsent(column, kinds, masks[Math.floor(flag / FLAGS_PER_MASK)], 1 << (flag % FLAGS_PER_MASK)),
    );
    const leading = (kinds ? [kinds, ...masks] : masks).map((values) => ({ values }));
    const { bytes, offsets, longest } = write([...leading, ...columns], length);
    return {
      chunk: { bytes, offsets, longest, absent, ...countKinds(kinds, length), lacking },
      buffers: [bytes.buffer as ArrayBuffer, offsets.buffer as ArrayBuffer],
      refused: refusals.list(),
    };
  };
}
