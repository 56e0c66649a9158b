import { isUtf8 } from "node:buffer";
import { isDeepStrictEqual } from "node:util";
import type { Refusal } from "../../errors.ts";
import { Input } from "../../read/input.ts";
import { MAX_RECORD_BYTES, type Schema } from "../../types.ts";
import { ColumnWriter, finishColumns } from "../../writer.ts";
import type { Decoded, Records } from "../format.ts";
import { AWAITS_SCHEMA, spanOf, TOO_LARGE } from "../json/decoder.ts";
import { Survey } from "../json/survey.ts";
import type { Header } from "./header.ts";
import type { CsvOptions } from "./options.ts";
import { RowReader } from "./row-reader.ts";
import { Cells, TRAILING, UNCLOSED } from "./rows.ts";

const NOT_UTF8 = "The row is not valid UTF-8. Pass --encoding, such as --encoding windows-1252.";
const NO_MATCH = "No column of the file has the name of a field. Check its header, --header-line and --delimiter.";
const HEADER_AGAIN = "The row repeats the header.";
const QUOTE_FAULTS: Readonly<Record<number, string>> = {
  [UNCLOSED]: "The row has a quote that is not closed. If quotes are ordinary text in this file, pass --quote none.",
  [TRAILING]: "The row has text after a closing quote. Write a quote inside quotes twice, or pass --quote none.",
};

/** Leaves room for a quote before the first field. */
const FIRST = 4;

/** Scans the rows of one header into columns. */
export class CsvDecoder {
  readonly #header: Header;
  readonly #headerBytes: Buffer;
  readonly #schema: Schema;
  readonly #options: CsvOptions;
  readonly #input: Input;
  /** Fields that are not wanted are read all the same, so that what a pipeline uses does not change what it refuses. */
  readonly #writers: readonly ColumnWriter[];
  readonly #wanted: readonly ColumnWriter[];
  readonly #cells: Cells;
  readonly #reader: RowReader;
  #survey: Survey | undefined;
  /** By column, a row in which the survey met "". */
  readonly #empties = new Map<string, readonly [start: number, end: number]>();

  constructor(header: Header, schema: Schema, wanted: ReadonlySet<string>, options: CsvOptions) {
    this.#header = header;
    this.#headerBytes = Buffer.from(header.text ?? "");
    this.#schema = schema;
    this.#options = options;
    this.#input = new Input(options);
    this.#writers = schema.map((field) => new ColumnWriter(field));
    this.#wanted = this.#writers.filter((writer) => wanted.has(writer.field.name));
    this.#cells = new Cells(header, header.names.length);
    this.#reader = new RowReader(header, this.#cells, this.#writers, options);
  }

  reads(header: Header): boolean {
    return isDeepStrictEqual(header, this.#header);
  }

  decode(records: Records): Decoded {
    const [first, last] = spanOf(records);
    const span = records.bytes.subarray(first, last);
    this.#input.reserve(FIRST + span.length);
    this.#input.bytes.set(span, FIRST);
    for (const writer of this.#writers) writer.reserve(records.count);
    const origins = new Uint32Array(records.count);
    const refused: Refusal[] = [];
    const length = this.#readAll(records, first - FIRST, isUtf8(span), origins, refused);
    const batch = { length, columns: finishColumns(this.#wanted, length), origins: origins.subarray(0, length) };
    const found = this.#finishSurvey();
    for (const writer of this.#writers) writer.reset();
    this.#input.reset();
    return found ? { batch, refused, found } : { batch, refused };
  }

  #readAll(records: Records, base: number, valid: boolean, origins: Uint32Array, refused: Refusal[]): number {
    const { count, starts, ends, refused: given = [] } = records;
    const { bytes } = this.#input;
    let length = 0;
    for (let row = 0, next = 0; row < count; row++) {
      const start = (starts[row] - base) | 0;
      const end = (ends[row] - base) | 0;
      if (next < given.length && given[next].row === row) refused.push(given[next++]);
      else if (end - start > MAX_RECORD_BYTES) refused.push({ row, reason: TOO_LARGE });
      else if (!valid && !isUtf8(bytes.subarray(start, end))) refused.push({ row, reason: NOT_UTF8 });
      else {
        const following = bytes[end];
        bytes[end] = 0;
        const reason = this.#read(start, end, length);
        bytes[end] = following;
        if (reason === undefined) origins[length++] = row;
        else refused.push({ row, reason });
      }
    }
    return length;
  }

  /** Reads a row, or gives the reason why not. */
  #read(start: number, end: number, row: number): string | undefined {
    const input = this.#input;
    const reader = this.#reader;
    const count = this.#cells.split(input.bytes, start, end);
    if (count !== this.#header.names.length) return QUOTE_FAULTS[count] ?? this.#ragged(count, start, end);
    if (this.#isHeader(start, end)) return HEADER_AGAIN;
    if (!reader.misfit && reader.read(input, row)) return reader.matches ? undefined : NO_MATCH;
    const reason = reader.misfit ? undefined : reader.reason(input);
    this.#survey ??= new Survey(this.#schema, this.#options);
    let undecided = false;
    const refusal = reader.survey(input, this.#survey, (name) => {
      this.#empties.set(name, [start, end]);
      undecided = true;
      return false;
    });
    if (refusal) return reason?.startsWith(refusal) || reason?.includes(" is empty, ") ? reason : refusal;
    return this.#survey.found || undecided ? AWAITS_SCHEMA : (reason ?? NO_MATCH);
  }

  #isHeader(start: number, end: number): boolean {
    const header = this.#headerBytes;
    const { bytes } = this.#input;
    // Files that were joined keep their byte-order marks.
    if (bytes[start] === 0xef && bytes[start + 1] === 0xbb && bytes[start + 2] === 0xbf) start += 3;
    return end - start === header.length && bytes[start] === header[0] && header.compare(bytes, start, end) === 0;
  }

  #ragged(count: number, start: number, end: number): string {
    const { names, newline } = this.#header;
    const advice = this.#input.bytes.subarray(start, end).includes(newline)
      ? " It runs over several lines, which may be rows behind a quote that is not closed."
      : count > names.length
        ? " A field that holds the delimiter needs quotes."
        : "";
    return `The row has ${count} ${count === 1 ? "field" : "fields"}, and the header has ${names.length}.${advice}`;
  }

  /** A column that has shown nothing but "" and null is text. */
  #finishSurvey(): Schema | undefined {
    const survey = this.#survey;
    for (const [start, end] of survey ? new Set(this.#empties.values()) : []) {
      const fields = survey?.found ?? this.#schema;
      const isOpen = (name: string) => fields.some((field) => field.name === name && field.type.kind === "null");
      this.#cells.split(this.#input.bytes, start, end);
      this.#reader.survey(this.#input, survey as Survey, isOpen);
    }
    this.#survey = undefined;
    this.#empties.clear();
    return survey?.found;
  }
}
