import { badOption } from "../../errors.ts";
import type { JsonOptions } from "../json/options.ts";

export interface CsvOptions extends JsonOptions {
  /** The character between fields, or `"tab"`. By default each file shows whether it is `,`, `;`, `|` or a tab. */
  readonly delimiter?: string;
  /** The character around a field that holds a delimiter or a line break, or `"none"`. The default is `"`. */
  readonly quote?: string;
  /** The decimal mark. The other of the two then groups thousands. */
  readonly decimalMark?: "." | ",";
  /** The line of the header, from 1. Lines above it are left out. */
  readonly headerLine?: number;
  /** The names of the columns, for files with no header. With `headerLine` they replace that line's. */
  readonly columns?: readonly string[];
  /** Text that stands for null when it is not in quotes, such as `NULL` or `\N`. An empty field always does. */
  readonly nullText?: string;
}

/** Equals no byte. */
const NO_QUOTE = -1;

export function delimiterOf({ delimiter }: CsvOptions): number | undefined {
  if (delimiter === undefined) return undefined;
  if (delimiter === "tab" || delimiter === "\\t") return 0x09;
  if (/^[^\da-z.+\-"\r\n\0\x80-\uffff]$/i.test(delimiter)) return delimiter.charCodeAt(0);
  throw badOption('--delimiter must be "tab" or one ASCII character that is not a letter, a digit or one of . + - ".');
}

export function quoteOf({ quote = '"' }: CsvOptions): number {
  if (quote === "none") return NO_QUOTE;
  if (/^["'`~^]$/.test(quote)) return quote.charCodeAt(0);
  throw badOption('--quote must be "none" or one of " \' ` ~ ^.');
}

export function checkCsvOptions(options: CsvOptions): void {
  const { decimalMark = ".", headerLine = 1, columns, nullText = "" } = options;
  if (delimiterOf(options) === quoteOf(options)) throw badOption("--delimiter and --quote must differ.");
  if (decimalMark !== "." && decimalMark !== ",") throw badOption('--decimal-mark must be "." or ",".');
  if (!Number.isInteger(headerLine) || headerLine < 1) throw badOption("--header-line must be a line number, from 1.");
  if (typeof nullText !== "string") throw badOption("--null must be text.");
  if (columns !== undefined && !(Array.isArray(columns) && columns.length > 0)) {
    throw badOption("--columns must be a list of names.");
  }
}
