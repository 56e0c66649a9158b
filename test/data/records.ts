import type { Records } from "../../src/data/formats/format.ts";
import { type JsonOptions, json } from "../../src/data/formats/json/json.ts";
import type { Type } from "../../src/data/t.ts";
import type { Schema } from "../../src/data/types.ts";
import { rowsOf } from "../../src/data/values.ts";

export type Line = string | Uint8Array;

/** The records touch, as they may in a piece, so a reader that overruns one lands in the next. */
export function recordsOf(lines: readonly Line[]): Records {
  const parts = lines.map((line) => Buffer.from(line));
  let at = 0;
  const ends = Uint32Array.from(parts, (part) => (at += part.length));
  const starts = ends.map((end, i) => end - parts[i].length);
  return { count: parts.length, bytes: Buffer.concat(parts), starts, ends, positions: new Float64Array(parts.length) };
}

/** Each record's row, or the reason why it was refused. */
export function decode(schema: Schema, lines: readonly Line[], options?: JsonOptions) {
  const { batch, refused, found } = json(schema, options).decoder(schema.map(({ name }) => name))(recordsOf(lines));
  const results: (string | Record<string, unknown>)[] = [];
  for (const [i, row] of rowsOf(schema, batch).entries()) results[batch.origins[i]] = row;
  for (const { row, reason } of refused) results[row] = reason;
  return { results, batch, found };
}

/** What a field of this type makes of one JSON value. */
export function readAs(type: Type, text: string, options?: JsonOptions): { value?: unknown; reason?: string } {
  const [result] = decode([type.field("v")], [`{"v":${text}}`], options).results;
  return typeof result === "string" ? { reason: result } : { value: result.v };
}
