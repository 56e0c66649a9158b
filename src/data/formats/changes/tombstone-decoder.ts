import { ABSENT } from "../../batch.ts";
import { DELETE, UPSERT } from "../../change.ts";
import { patched, rowsWhere } from "../../patch.ts";
import { takeColumn } from "../../select.ts";
import type { Schema } from "../../types.ts";
import { type Decoded, type Format, NO_KEY, type Records, TOMBSTONE } from "../format.ts";
import {
  blank,
  type Decoder,
  decodeRows,
  foundIn,
  merged,
  type PartDecoder,
  refitted,
  refusedMask,
  refusing,
  wholeDecoder,
} from "../parts.ts";
import { keyDecoder } from "./keys.ts";
import { marked } from "./stream.ts";

const EMPTY = "The record is empty. Only a tombstone, whose value is null and not zero bytes, deletes a row.";
const KEYLESS = "The record is a tombstone with no key, so it names no row to delete.";

/** Gives the key fields that a value lacks from its message key. Where that has none either, they stay absent. */
async function withKeys(rows: Decoded, records: Records, schema: Schema, key: Schema, readKeys: PartDecoder) {
  const { length, origins } = rows.batch;
  const columns = [...rows.batch.columns];
  const indexes = key.map(({ name }) => schema.findIndex((field) => field.name === name));
  const gaps = indexes.flatMap((index) => (columns[index].gaps?.includes(ABSENT) ? [columns[index].gaps] : []));
  const flags = records.keys?.flags;
  if (!flags || gaps.length === 0) return rows;
  const lacking = rowsWhere(length, (row) => flags[origins[row]] === 0 && gaps.some((of) => of[row] === ABSENT));
  const keys = await readKeys(
    records,
    lacking.map((row) => origins[row]),
  );
  const places = new Uint32Array(records.count);
  for (const row of lacking) places[origins[row]] = row;
  const targets = keys.batch.origins.map((origin) => places[origin]);
  indexes.forEach((index, part) => {
    const column = columns[index];
    const used = rowsWhere(keys.batch.length, (i) => column.gaps?.[targets[i]] === ABSENT);
    const values = takeColumn(keys.batch.columns[part], used);
    columns[index] = patched(
      column,
      length,
      values,
      used.map((i) => targets[i]),
    );
  });
  return { ...rows, batch: { ...rows.batch, columns }, found: foundIn([rows, keys]) };
}

/** The records that have a value, those that delete, and the rest. */
function sortOut(records: Records) {
  const { count, starts, ends } = records;
  const flags = records.keys?.flags ?? new Uint8Array(count);
  const skipped = refusedMask(count, records.refused);
  const refused = [...(records.refused ?? [])];
  const values = new Uint32Array(count);
  const tombstones: number[] = [];
  let length = 0;
  for (let row = 0; row < count; row++) {
    if (skipped[row] !== 0) continue;
    if (flags[row] === TOMBSTONE) tombstones.push(row);
    else if (ends[row] > starts[row]) values[length++] = row;
    else refused.push({ row, reason: flags[row] === (TOMBSTONE | NO_KEY) ? KEYLESS : EMPTY });
  }
  return { values: values.subarray(0, length), tombstones: Uint32Array.from(tombstones), refused };
}

export function tombstoneDecoder(format: Format, key: Schema): Decoder {
  const { schema } = format;
  const decode = wholeDecoder(format);
  const readKeys = keyDecoder(format, key, {});
  return async (records) => {
    const { values, tombstones, refused } = sortOut(records);
    const upserts = await withKeys(await decodeRows(decode, records, values), records, schema, key, readKeys);
    const deletes = key.length > 0 ? await readKeys(records, tombstones) : blank(key, tombstones);
    return merged(
      [
        marked(upserts, UPSERT),
        marked(refitted(deletes, key, schema), DELETE),
        marked(refusing(schema, refused), UPSERT),
      ],
      records.count,
    );
  };
}
