import { rowsWhere } from "../../patch.ts";
import { schemaOf, type Type } from "../../t.ts";
import type { Schema } from "../../types.ts";
import type { Format } from "../format.ts";
import { checkOptions, type JsonOptions } from "../json/json.ts";
import { type Decoder, lateDecoder, merged, refusedMask, refusing } from "../parts.ts";

const NO_OBJECT = "The record's payload is not a JSON object.";

async function decoder(schema: Schema, options: JsonOptions): Promise<Decoder> {
  const [{ ConnectRows }, { ConnectScanner, PAYLOAD }] = await Promise.all([
    import("./rows.ts"),
    import("./scanner.ts"),
  ]);
  const [scanner, objects] = [new ConnectScanner(false), new ConnectRows(schema, options, undefined)];
  return async (records) => {
    const { count, bytes, refused: given = [] } = records;
    const skipped = refusedMask(count, given);
    const scanned = scanner.scan(
      bytes,
      records,
      rowsWhere(count, (row) => !skipped[row]),
      count,
    );
    const payloads = scanned.spans[PAYLOAD];
    const those = (object: boolean) =>
      rowsWhere(count, (row) => payloads.ends[row] > 0 && (bytes[payloads.starts[row]] === 0x7b) === object);
    const others = Array.from(those(false), (row) => ({ row, reason: NO_OBJECT }));
    const read = await objects.read(records, those(true), payloads, scanned.schemas);
    return merged([read, refusing(schema, [...given, ...scanned.refused, ...others])], count);
  };
}

/** Records from Kafka Connect's JSON converter, whose `schema` says how to read the decimals and times in `payload`. */
export function connectJson<Row extends object>(type: Type<Row>, options?: JsonOptions): Format<Row>;
export function connectJson(schema: Schema, options?: JsonOptions): Format<Record<string, unknown>>;
export function connectJson(type: Type | Schema, options: JsonOptions = {}): Format {
  const schema = schemaOf(type);
  checkOptions(schema, options);
  const family = { encoding: "json", options, make: connectJson } as const;
  return { schema, family, decoder: lateDecoder(schema, () => decoder(schema, options)) };
}
