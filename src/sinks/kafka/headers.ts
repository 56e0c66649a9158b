import { ABSENT, type Batch, type Column } from "../../data/batch.ts";
import type { Schema } from "../../data/types.ts";
import { textReader } from "../../data/values.ts";
import { Output, VARINT_BYTES } from "./output.ts";
import { fieldRuns, lengthAt, type Runs, runsOf } from "./runs.ts";

/** Each row's headers as a record holds them, their count first. A gap marks a row whose headers cannot be read. */
export type HeadersOf = (batch: Batch) => Runs;

const out = new Output();

/** A null field gives a header with no value, and an absent one no header. */
export function namedHeaders(schema: Schema, headers: readonly (readonly [name: string, field: number])[]): HeadersOf {
  const names = headers.map(([name]) => Buffer.from(name));
  const readers = headers.map(([, field]) => fieldRuns(schema, field));
  return (batch) => {
    const values = readers.map((read) => read(batch));
    const offsets = new Int32Array(batch.length + 1);
    for (let row = 0; row < batch.length; row++) {
      let count = 0;
      for (const { gaps } of values) if (gaps?.[row] !== ABSENT) count++;
      out.reserve(VARINT_BYTES);
      out.varint(count);
      for (let i = 0; i < values.length; i++) {
        if (values[i].gaps?.[row] === ABSENT) continue;
        out.sized(names[i]);
        out.reserve(VARINT_BYTES + 1 + lengthAt(values[i], row));
        out.sizedRun(values[i], row);
      }
      offsets[row + 1] = out.at;
    }
    return runsOf(out.take(), offsets);
  };
}

const BASE64 = /^[A-Za-z\d+/]*={0,2}$/;
const LONE_SURROGATE = /\p{Surrogate}/u;

/** Appends a header's name or value, which is given as text or in Base64, and says whether it was either. */
function appendMember(text: unknown, base64: unknown): boolean {
  if (typeof base64 === "string" && BASE64.test(base64)) out.sized(Buffer.from(base64, "base64"));
  else if (typeof text === "string" && !LONE_SURROGATE.test(text)) out.text(text);
  else return false;
  return true;
}

function appendList(json: string): boolean {
  const list = JSON.parse(json) ?? [];
  if (!Array.isArray(list)) return false;
  out.varint(list.length);
  return list.every((header) => {
    if (!appendMember(header?.key, header?.keyBase64)) return false;
    if (header.value !== null) return appendMember(header.value, header.valueBase64);
    out.sized(null);
    return true;
  });
}

/** Reads the form that the source's `headers` metadata has: `[{"key": "trace", "value": "a1"}]`. */
export function listedHeaders(field: number): HeadersOf {
  const text = textReader();
  return ({ length, columns }) => {
    const column = columns[field] as Required<Column>;
    const offsets = new Int32Array(length + 1);
    const gaps = new Uint8Array(length);
    for (let row = 0; row < length; row++) {
      out.reserve(VARINT_BYTES);
      const start = column.offsets[row];
      const empty = column.offsets[row + 1] - start === 2 && column.values[start] === 0x5b;
      if (empty || column.gaps?.[row]) out.varint(0);
      else if (!appendList(text(column, row))) gaps[row] = 1;
      offsets[row + 1] = out.at;
    }
    return runsOf(out.take(), offsets, gaps);
  };
}
