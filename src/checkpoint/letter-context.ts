import { crc32 } from "node:zlib";
import type { Refusal } from "../data/errors.ts";
import { type Decoded, NO_KEY, type Records, TOMBSTONE } from "../data/formats/format.ts";
import { json } from "../data/formats/json/json.ts";
import { wholeDecoder } from "../data/formats/parts.ts";
import { escapedUnit } from "../data/inert.ts";
import { absentColumn, patched } from "../data/patch.ts";
import { rowJson } from "../data/render.ts";
import type { DeadLetter } from "../sinks/ledger.ts";
import type { Piece, Source } from "../sources/source.ts";

/** All that a decoder knew of a record besides its payload and key, so that a replay needs no source. */
export interface LetterContext {
  /** Present if the payload is a row as JSON: where it stood in the plan, which for a sink is empty. It comes first. */
  readonly row?: string;
  /** Undefined for a row that stems from no record. */
  readonly source?: string;
  readonly partition?: string;
  readonly position?: number;
  /** Of the payload as it was read, which tells a corrected one. */
  readonly crc?: number;
  /** Present if the format was given keys. */
  readonly keys?: { readonly flags: number; readonly partitioned: boolean };
  readonly header?: unknown;
  /** The source's own fields, as JSON. */
  readonly metadata?: string;
  /** Why the source itself refused it. The payload may then be only a part of the record. */
  readonly unfit?: string;
}

const NO_METADATA = "The dead letter does not hold the metadata fields that the pipeline adds to a record.";

export const asciiJson = (value: unknown) => JSON.stringify(value).replace(/[\x7f-\uffff]/g, escapedUnit);

export function contextOf({ context }: Pick<DeadLetter, "context">): LetterContext {
  return JSON.parse(context ?? "{}");
}

/** The context of a row, with that of any record that it stems from. */
export function rowContext(place: string, record: Pick<DeadLetter, "context"> = {}): string {
  const { row, ...rest } = contextOf(record);
  return asciiJson({ row: place, ...rest });
}

export function keyOf({ keys, bytes }: Records, row: number): Uint8Array | undefined {
  return !keys || keys.flags[row] & NO_KEY ? undefined : bytes.subarray(keys.starts[row], keys.ends[row]);
}

export function crcOf({ bytes, starts, ends }: Records, row: number): number {
  return crc32(bytes.subarray(starts[row], ends[row]));
}

/** Gives the key and the context for the dead letter of any of these records. */
export function surroundings(source: Source, partition: string, records: Records) {
  const { keys, header, positions, count } = records;
  const unfits = new Map(records.refused?.map(({ row, reason }) => [row, reason]));
  const render = source.metadata.length > 0 ? rowJson(source.metadata) : undefined;
  return (row: number): Pick<DeadLetter, "key" | "context"> => {
    const unfit = unfits.get(row);
    const key = keyOf(records, row);
    const context: LetterContext = {
      source: source.id,
      partition,
      position: positions[row],
      crc: crcOf(records, row),
      keys: keys && { flags: keys.flags[row], partitioned: keys.partitioned },
      header,
      // The metadata may be what the source found fault with.
      metadata: unfit === undefined ? render?.({ length: count, columns: records.metadata ?? [] }, row) : undefined,
      unfit,
    };
    return { key: key && new Uint8Array(key), context: asciiJson(context) };
  };
}

interface Detail {
  /** Of each payload, then of each key. */
  readonly ends: Uint32Array;
  readonly contexts: readonly LetterContext[];
}

function joined(parts: readonly Uint8Array[]): { bytes: Uint8Array; ends: Uint32Array } {
  const bytes = new Uint8Array(parts.reduce((sum, { length }) => sum + length, 0));
  let end = 0;
  const ends = Uint32Array.from(parts, (part) => {
    bytes.set(part, end);
    end += part.length;
    return end;
  });
  return { bytes, ends };
}

/** Byte strings as records, with their indexes as positions. */
export function recordsOf(parts: readonly Uint8Array[]): Records {
  const { bytes, ends } = joined(parts);
  const positions = Float64Array.from(parts.keys());
  return { count: parts.length, bytes, starts: ends.map((_, i) => ends[i - 1] ?? 0), ends, positions };
}

/** Letters of one source and one header, as a piece. */
export function letterPiece(letters: readonly Pick<DeadLetter, "payload" | "key" | "context">[]): Piece<Detail> {
  const keys = letters.map(({ key }) => key ?? new Uint8Array(0));
  const { bytes, ends } = joined([...letters.map(({ payload }) => payload), ...keys]);
  return { bytes, detail: { ends, contexts: letters.map(contextOf) } };
}

/** Splits such a piece into the records that the source would have given. */
export function letterUnpacker({ format, metadata }: Pick<Source, "format" | "metadata">): (piece: Piece) => Records[] {
  return ({ bytes, detail }) => {
    const { ends: all, contexts } = detail as Detail;
    const count = contexts.length;
    const firsts = all.map((_, i) => all[i - 1] ?? 0);
    const [starts, ends] = [firsts.subarray(0, count), all.subarray(0, count)];
    const positions = Float64Array.from(contexts, ({ position = 0 }) => position);
    const plain = { count, bytes, starts, ends, positions, header: contexts[0].header };
    const texts = recordsOf(contexts.map((context) => Buffer.from(context.metadata ?? "{}")));
    const known = wholeDecoder(json(metadata))(texts) as Decoded;
    const lacking = new Set(metadata.length > 0 ? known.refused.map(({ row }) => row) : []);
    const refused = contexts.flatMap(({ unfit, crc }, row): Refusal[] => {
      if (unfit !== undefined && crc === crcOf(plain, row)) return [{ row, reason: unfit }];
      return lacking.has(row) ? [{ row, reason: NO_METADATA }] : [];
    });
    const rows = known.batch.origins.subarray(0, known.batch.length);
    const columns = metadata.map((field, i) =>
      lacking.size === 0
        ? known.batch.columns[i]
        : patched(absentColumn(field, count), count, known.batch.columns[i], rows),
    );
    const flags = Uint8Array.from(contexts, ({ keys: { flags: was } = { flags: NO_KEY } }, row) => {
      const keyless = all[count + row] === firsts[count + row];
      return (keyless ? was & NO_KEY : 0) | (ends[row] === starts[row] ? was & TOMBSTONE : 0);
    });
    const partitioned = contexts.some(({ keys }) => keys?.partitioned);
    const keys = { starts: firsts.subarray(count), ends: all.subarray(count), flags, partitioned };
    return [{ ...plain, refused, metadata: columns, keys: format.keyed ? keys : undefined }];
  };
}
