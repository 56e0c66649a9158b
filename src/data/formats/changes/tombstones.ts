import type { Format } from "../format.ts";
import { lateDecoder } from "../parts.ts";
import { changeSchema, keyFields } from "./stream.ts";

export interface TombstoneOptions<Row> {
  /** The fields that the message key holds. Leave out those that are the source's metadata. */
  readonly key: readonly (keyof Row & string)[];
}

/**
 * Reads a topic as a stream of changes: a record with a value is an upsert, and a tombstone deletes the row of its
 * key. A key is a JSON object, a record in the format's own encoding or, for a key of one field, a bare value.
 *
 * @example kafka({ brokers, topic: "users", format: withTombstones(json(User), { key: ["id"] }) })
 */
export function withTombstones<Row>(format: Format<Row>, options: TombstoneOptions<NoInfer<Row>>): Format<Row> {
  const schema = changeSchema("withTombstones", format);
  const key = keyFields(format.schema, options?.key);
  const load = async () => (await import("./tombstone-decoder.ts")).tombstoneDecoder(format, key);
  return { schema, keyed: true, changes: true, decoder: lateDecoder(schema, load) };
}
