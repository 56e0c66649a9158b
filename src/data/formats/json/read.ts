import { OnceflowError } from "../../errors.ts";
import type { Type } from "../../t.ts";
import type { Schema } from "../../types.ts";
import { rowsOf } from "../../values.ts";
import type { Decoded } from "../format.ts";
import { json } from "./json.ts";

/**
 * Reads one JSON object by a record type, with every digit that `JSON.parse` would lose. Other fields are ignored.
 */
export function readJson<Row extends object>(type: Type<Row>, text: string): Row;
export function readJson(schema: Schema, text: string): Record<string, unknown>;
export function readJson(type: Type | Schema, text: string): object {
  const { schema, decoder } = json(type as Schema, { newFields: "ignore" });
  const bytes = new TextEncoder().encode(text);
  const [starts, ends] = [Uint32Array.of(0), Uint32Array.of(bytes.length)];
  const decode = decoder(schema.map(({ name }) => name));
  const { batch, refused } = decode({ count: 1, bytes, starts, ends, positions: Float64Array.of(0) }) as Decoded;
  if (refused.length > 0) throw new OnceflowError("fatal", "BAD_VALUE", `The JSON does not fit. ${refused[0].reason}`);
  return rowsOf(schema, batch)[0];
}
