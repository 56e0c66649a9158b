import type { Schema } from "../../types.ts";
import { JsonDecoder } from "../json/decoder.ts";
import type { JsonOptions } from "../json/options.ts";
import { framedDecoder, HEADER_BYTES } from "./frames.ts";
import { type Registry, Schemas } from "./schemas.ts";

/** JSON describes itself, so of its schema only the id and the type are checked. */
export function decoder(schema: Schema, wanted: Set<string>, options: JsonOptions, registry: Registry) {
  const json = new JsonDecoder(schema, wanted, options);
  const schemas = new Schemas(registry, "JSON", () => ({}));
  return framedDecoder(schemas, (records) =>
    json.decode({ ...records, starts: records.starts.map((start) => start + HEADER_BYTES) }),
  );
}
