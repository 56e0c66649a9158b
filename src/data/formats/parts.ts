import type { Refusal } from "../errors.ts";
import { widen } from "../infer.ts";
import { absentColumn, rowsWhere } from "../patch.ts";
import { concatBatches, takeRows } from "../select.ts";
import type { Schema } from "../types.ts";
import type { Decoded, Format, Records } from "./format.ts";

// A format that wraps others sorts the records into parts, has each decoded, and merges them again.

export type Decoder = ReturnType<Format["decoder"]>;

/** Another place in each record's buffer than its value. */
export type Spans = Pick<Records, "starts" | "ends">;

/** Decodes some of the records. Origins and refusals still count in all of them. */
export type PartDecoder = (records: Records, rows: Uint32Array) => Promise<Decoded>;

/** A decoder of all fields. */
export function wholeDecoder(format: Format): Decoder {
  return format.decoder(format.schema.map(({ name }) => name));
}

/** Rows whose fields are all absent. */
export function blank(schema: Schema, rows: Uint32Array, refused: readonly Refusal[] = []): Decoded {
  const columns = schema.map((field) => absentColumn(field, rows.length));
  return { batch: { length: rows.length, columns, origins: rows }, refused };
}

export function refusing(schema: Schema, refused: readonly Refusal[]): Decoded {
  return blank(schema, new Uint32Array(0), refused);
}

/** Has a decoder read these rising rows alone. None of them may have been refused. */
export async function decodeRows(
  decode: Decoder,
  records: Records,
  rows: Uint32Array,
  { starts, ends }: Spans = records,
): Promise<Decoded> {
  const count = rows.length;
  if (count === records.count) {
    const all = await decode({ count, bytes: records.bytes, starts, ends, positions: records.positions });
    return { ...all, batch: { ...all.batch, origins: all.batch.origins.subarray(0, all.batch.length) } };
  }
  const part = { starts: new Uint32Array(count), ends: new Uint32Array(count), positions: new Float64Array(count) };
  for (let i = 0; i < count; i++) {
    part.starts[i] = starts[rows[i]];
    part.ends[i] = ends[rows[i]];
    part.positions[i] = records.positions[rows[i]];
  }
  const { batch, refused, found } = await decode({ count, bytes: records.bytes, ...part });
  const origins = batch.origins.subarray(0, batch.length).map((row) => rows[row]);
  return {
    batch: { ...batch, origins },
    refused: refused.map(({ row, reason }) => ({ row: rows[row], reason })),
    found,
  };
}

/** A byte for each record, which is 1 if it has been refused. */
export function refusedMask(count: number, refused: readonly Refusal[] = []): Uint8Array {
  const mask = new Uint8Array(count);
  for (const { row } of refused) mask[row] = 1;
  return mask;
}

/** The schema that fits all that were found, if any was. */
export function foundIn(parts: readonly Pick<Decoded, "found">[]): Schema | undefined {
  const found = parts.flatMap((part) => (part.found ? [part.found] : []));
  return found.length > 0 ? found.reduce((joined, other) => widen(joined, other)) : undefined;
}

/** Parts of one schema, back in the order of their `count` records. There must be at least one. */
export function merged(parts: readonly Decoded[], count: number): Decoded {
  const refused = parts.flatMap((part) => part.refused).sort((a, b) => a.row - b.row);
  const filled = parts.map((part) => part.batch).filter(({ length }) => length > 0);
  const found = foundIn(parts);
  if (filled.length <= 1) return { batch: filled[0] ?? parts[0].batch, refused, found };
  const all = concatBatches(filled) as Decoded["batch"];
  const places = new Uint32Array(count);
  for (let i = 0; i < all.length; i++) places[all.origins[i]] = i + 1;
  const order = rowsWhere(count, (row) => places[row] > 0).map((row) => places[row] - 1);
  return { batch: takeRows(all, order) as Decoded["batch"], refused, found };
}

/** The same rows under another schema, which has some of their fields. The others are absent. */
export function refitted(decoded: Decoded, from: Schema, to: Schema): Decoded {
  const { batch } = decoded;
  const columns = new Map(from.map(({ name }, index) => [name, batch.columns[index]]));
  const fitted = to.map((field) => columns.get(field.name) ?? absentColumn(field, batch.length));
  return { ...decoded, batch: { ...batch, columns: fitted } };
}

/** A wrapper's `Format.decoder`. Its code is loaded with the first records, and decodes all fields. */
export function lateDecoder(schema: Schema, load: () => Promise<Decoder>): Format["decoder"] {
  return (wanted) => {
    const fields = schema.filter(({ name }) => wanted.includes(name));
    let decode: Decoder | undefined;
    return async (records) => {
      decode ??= await load();
      return refitted(await decode(records), schema, fields);
    };
  };
}
