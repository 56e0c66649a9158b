import { badOption } from "../../errors.ts";
import { changeSchema, keyFields } from "../changes/stream.ts";
import type { Format } from "../format.ts";
import { lateDecoder } from "../parts.ts";

export interface DebeziumOptions<Row = Record<string, unknown>> {
  /**
   * The fields that a delete must name. The default is whatever the message key holds. With none, as for a table
   * with no key, the stream has only inserts, and all other events are refused.
   */
  readonly key?: readonly (keyof Row & string)[];
  /** The connector has `decimal.handling.mode=string`. It matters only for JSON without schemas. */
  readonly decimalStrings?: boolean;
  /** The connector's `unavailable.value.placeholder`. The default is `__debezium_unavailable_value`. */
  readonly unavailable?: string;
  /** For pipelines with `prepare`: a message key of other fields than `key` is reported as found. */
  readonly findsKey?: boolean;
}

/**
 * Debezium's change events, in JSON with or without schemas or in Avro. The format describes the table's row. A
 * large column that did not change is absent, so declare it optional.
 *
 * @example kafka({ brokers, topic: "shop.public.orders", format: debezium(json(Order)) })
 */
export function debezium<Row>(format: Format<Row>, options: DebeziumOptions<NoInfer<Row>> = {}): Format<Row> {
  const changed = changeSchema("debezium", format);
  const { family } = format;
  if (family?.encoding !== "json" && family?.encoding !== "avro") throw badOption("debezium takes json(…) or avro(…).");
  if (options.unavailable === "") throw badOption("The placeholder for unavailable values cannot be empty.");
  const key = options.key && keyFields(format.schema, options.key);
  const changes = key?.length !== 0;
  const schema = changes ? changed : format.schema;
  const load = async () => {
    const { DebeziumDecoder } = await import("./decoder.ts");
    const decoder = new DebeziumDecoder(format, family, key, options as DebeziumOptions);
    return decoder.decode.bind(decoder);
  };
  return { schema, keyed: true, changes, decoder: lateDecoder(schema, load) };
}
