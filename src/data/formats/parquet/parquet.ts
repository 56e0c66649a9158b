import { Input } from "../../read/input.ts";
import { schemaOf, type Type } from "../../t.ts";
import type { DataType, Schema } from "../../types.ts";
import type { Format } from "../format.ts";
import { AWAITS_SCHEMA } from "../json/decoder.ts";
import { checkOptions, type JsonOptions, json } from "../json/json.ts";
import { inEffect } from "../json/options.ts";
import { Survey } from "../json/survey.ts";

/** A file's columns. Its rows reach the decoder as JSON objects, which is also what a dead letter keeps. */
export type ParquetHeader = readonly { readonly name: string; readonly type: DataType }[];

/** The rows of Parquet files, whose columns are matched to the fields of a `t.record` by name. */
export function parquet<Row extends object>(type: Type<Row>, options?: JsonOptions): Format<Row>;
export function parquet(schema: Schema, options?: JsonOptions): Format<Record<string, unknown>>;
export function parquet(type: Type | Schema, options: JsonOptions = {}): Format {
  const schema = schemaOf(type);
  checkOptions(schema, options);
  // The file's types decide how the schema grows, and its values do not.
  const rows = json(schema, {
    ...options,
    widen: false,
    newFields: options.newFields === "add" ? "refuse" : options.newFields,
  });
  return {
    schema,
    container: { kind: "parquet" },
    decoder(wanted) {
      const decode = rows.decoder(wanted);
      return (records) => {
        if (!records.header) return decode(records);
        const survey = new Survey(schema, inEffect(options));
        const columns = (records.header as ParquetHeader).map((column) => ({ ...column, at: -1 }));
        const refusal = survey.take(new Input(options), columns);
        const { found } = survey;
        if (refusal === undefined && !found) return decode(records);
        const refused = Array.from({ length: records.count }, (_, row) => ({ row, reason: refusal ?? AWAITS_SCHEMA }));
        return Promise.resolve(decode({ ...records, refused })).then((decoded) => ({ ...decoded, found }));
      };
    },
  };
}
