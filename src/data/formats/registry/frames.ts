import type { Refusal } from "../../errors.ts";
import { MAX_RECORD_BYTES } from "../../types.ts";
import type { Decoded, Records } from "../format.ts";
import { TOO_LARGE } from "../json/decoder.ts";
import type { Schemas } from "./schemas.ts";

/** A zero byte, then the schema's id in four. */
export const HEADER_BYTES = 5;

/** Records whose headers have been read. `refused` now also holds those with a bad header or an unusable schema. */
export interface Framed<T> extends Records {
  readonly refused: readonly Refusal[];
  readonly ids: Int32Array;
  readonly schemas: ReadonlyMap<number, T>;
}

const NO_ID = -1;
const NOT_FRAMED = "The record does not start with the zero byte and the schema id that a registry's serializer writes";

function headerFault({ bytes, starts, ends }: Records, row: number): string {
  const size = ends[row] - starts[row];
  if (size === 0) return "The record is empty.";
  if (size > MAX_RECORD_BYTES) return TOO_LARGE;
  const first = bytes[starts[row]];
  if (first === 0x7b) return `${NOT_FRAMED}. It looks like plain JSON: pass --format json.`;
  return first === 0 && size < HEADER_BYTES
    ? "The record ends within its schema id."
    : `${NOT_FRAMED}. Check --format.`;
}

/** Fills in each record's schema id, and gives those that occur. */
function readIds({ count, bytes, starts, ends, refused = [] }: Records, ids: Int32Array): Set<number> {
  const seen = new Set<number>();
  let last = NO_ID;
  for (let row = 0, next = 0; row < count; row++) {
    const at = starts[row];
    const size = ends[row] - at;
    ids[row] = NO_ID;
    if (next < refused.length && refused[next].row === row) next++;
    else if (size >= HEADER_BYTES && size <= MAX_RECORD_BYTES && bytes[at] === 0 && bytes[at + 1] < 0x80) {
      ids[row] = (bytes[at + 1] << 24) | (bytes[at + 2] << 16) | (bytes[at + 3] << 8) | bytes[at + 4];
      if (ids[row] !== last) seen.add(ids[row]);
      last = ids[row];
    }
  }
  return seen;
}

function frame<T>(records: Records, ids: Int32Array, entries: ReadonlyMap<number, T | string>): Framed<T> {
  const { count, refused: given = [] } = records;
  const refused: Refusal[] = [];
  const usable = [...entries.values()].every((entry) => typeof entry !== "string");
  for (let row = 0, next = 0; row < count; row++) {
    if (ids[row] === NO_ID) {
      refused.push(given[next]?.row === row ? given[next++] : { row, reason: headerFault(records, row) });
    } else if (!usable) {
      const reason = entries.get(ids[row]);
      if (typeof reason === "string") refused.push({ row, reason });
    }
  }
  return { ...records, refused, ids, schemas: entries as ReadonlyMap<number, T> };
}

/** A decoder for the Confluent wire format, which waits only while it fetches schemas. */
export function framedDecoder<T extends object>(schemas: Schemas<T>, decode: (records: Framed<T>) => Decoded) {
  return (records: Records): Decoded | Promise<Decoded> => {
    const ids = new Int32Array(records.count);
    const entries = schemas.of(readIds(records, ids));
    if (entries instanceof Promise) return entries.then((late) => decode(frame(records, ids, late)));
    return decode(frame(records, ids, entries));
  };
}
