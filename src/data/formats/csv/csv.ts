import { OnceflowError } from "../../errors.ts";
import { schemaOf, type Type } from "../../t.ts";
import type { Schema } from "../../types.ts";
import type { Format } from "../format.ts";
import { checkOptions } from "../json/json.ts";
import { inEffect } from "../json/options.ts";
import { CsvDecoder } from "./decoder.ts";
import type { Header } from "./header.ts";
import { type CsvOptions, checkCsvOptions, delimiterOf, quoteOf } from "./options.ts";

export type { CsvOptions };

/** For records that come from no file. */
function headerOf(options: CsvOptions): Header {
  const { columns: names } = options;
  if (names)
    return { names, delimiter: delimiterOf(options) ?? 0x2c, quote: quoteOf(options), newline: 0x0a, spaced: false };
  throw new OnceflowError(
    "usage",
    "CSV_HEADER",
    "CSV that is not read from a file has no header. Pass --columns a,b,c.",
  );
}

/** The rows of CSV or TSV files, whose columns are matched to the fields of a `t.record` by each file's header. */
export function csv<Row extends object>(type: Type<Row>, options?: CsvOptions): Format<Row>;
export function csv(schema: Schema, options?: CsvOptions): Format<Record<string, unknown>>;
export function csv(type: Type | Schema, given: CsvOptions = {}): Format {
  const options = inEffect(given);
  const schema = schemaOf(type);
  checkOptions(schema, options);
  checkCsvOptions(options);
  return {
    schema,
    container: { kind: "csv", options },
    decoder(wanted) {
      let decoder: CsvDecoder | undefined;
      return (records) => {
        const header = (records.header as Header | undefined) ?? headerOf(options);
        if (!decoder?.reads(header)) decoder = new CsvDecoder(header, schema, new Set(wanted), options);
        return decoder.decode(records);
      };
    },
  };
}
