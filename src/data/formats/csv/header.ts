import { isUtf8 } from "node:buffer";
import { OnceflowError } from "../../errors.ts";
import { Names, UNKNOWN } from "../../read/names.ts";
import type { Schema } from "../../types.ts";
import { type Mark, markShown } from "./numerals.ts";
import { type CsvOptions, delimiterOf, quoteOf } from "./options.ts";
import type { Dialect } from "./rows.ts";
import { columnOf, commonest, isFigure, MAX_COLUMNS, type Sample, type SampleRow, sampleOf } from "./sample.ts";
import { LOCAL_DATE, USUAL_NULLS } from "./tokens.ts";

/** How to read the rows of one file. */
export interface Header extends Dialect {
  /** One for each field of a row. A column with no name has an empty one. */
  readonly names: readonly string[];
  /** The decimal mark that the first rows show. */
  readonly mark?: Mark;
  /** The header as the file spells it. */
  readonly text?: string;
}

/** What was concluded from a file's first rows. It is stored, since more rows could lead to another conclusion. */
export type Conclusions = {
  /** 0 if there is no header. */
  readonly line: number;
  readonly delimiter: number;
  readonly width: number;
  readonly mark?: Mark;
};

export interface Opening {
  readonly header: Header;
  readonly conclusions: Conclusions;
  /** Where the rows start. */
  readonly body: SampleRow["next"];
  /** Whether text above the header was taken for a title. */
  readonly titled: boolean;
  /** Whether a column that will be added holds dates, and will be text for want of their order. */
  readonly undated: boolean;
}

const DELIMITERS = [0x2c, 0x3b, 0x09, 0x7c];
const MOST_TITLE_ROWS = 20;

const shown = (byte: number) => (byte === 0x09 ? "tab" : JSON.stringify(String.fromCharCode(byte)));

/** Finds the header in the start of a file, and says so if there is doubt. */
export class HeaderSearch {
  readonly #file: string;
  readonly #options: CsvOptions;
  readonly #fields: Names;

  constructor(file: string, schema: Schema, options: CsvOptions) {
    this.#file = file;
    this.#options = options;
    this.#fields = new Names(schema.map(({ name }) => name));
  }

  /** Undefined if there is no whole row yet. `final`: the file ends with these bytes. */
  find(bytes: Buffer, final: boolean, stored?: Conclusions): Opening | undefined {
    const { columns } = this.#options;
    const start = bytes.toString("latin1");
    const newline = /^[^\r\n]*\r+[^\r\n]/.test(start) && start.split("\r").length > start.split("\n").length ? 13 : 10;
    // Excel reads the delimiter from a first line such as sep=;
    const [lead, named] = /^(?:\xef\xbb\xbf)*(?:"?sep=(.)"?[,;\t]*(?:\r?\n|\r))?/i.exec(start) as RegExpExecArray;
    const from = { at: lead.length, line: named ? 2 : 1 };
    const headerLine = stored?.line ?? this.#options.headerLine;
    for (; from.line < (headerLine ?? 0); from.line++) {
      from.at = bytes.indexOf(newline, from.at) + 1;
      if (from.at === 0) throw this.#doubt(`has no line ${headerLine} near its start. Check --header-line`);
    }
    const read = (delimiter: number, spaced = false) =>
      sampleOf(bytes, from, { delimiter, quote: quoteOf(this.#options), newline, spaced }, final);
    const given = stored?.delimiter ?? delimiterOf(this.#options) ?? named?.charCodeAt(0);
    const candidates = given ? [given] : DELIMITERS.filter((byte) => bytes.includes(byte));
    const fallback = this.#options.decimalMark === "," ? 0x3b : 0x2c;
    let sample = this.#likeliest(candidates.map((byte) => read(byte, byte !== 0x20))) ?? read(given ?? fallback);
    if (sample.rows.length === 0) return undefined;

    const headless = columns !== undefined && !headerLine;
    const row = headless ? undefined : headerLine ? sample.rows[0] : this.#headerRow(sample);
    const titled = row !== undefined && row !== sample.rows[0];
    const text = row && bytes.toString("utf8", row.start, row.end);
    const { delimiter } = sample.dialect;
    const parts = text?.split(String.fromCharCode(delimiter)).slice(1) ?? [];
    const spaced = parts.length > 0 && parts.every((part) => part.startsWith(" "));
    if (!spaced) sample = read(delimiter);
    if (row && !columns) this.#check(row, bytes);

    const body = row?.next ?? from;
    const rows = sample.rows.filter(({ start }) => start >= body.at);
    const names = columns?.map((name) => name.trim()) ?? (row as SampleRow).cells;
    const { width, mark } = stored ?? conclude(names, rows, delimiter);
    return {
      header: { ...sample.dialect, names: Array.from({ length: width }, (_, i) => names[i] ?? ""), mark, text },
      conclusions: { line: row?.line ?? 0, delimiter, width, ...(mark && { mark }) },
      body,
      titled,
      undated: names.some((name, column) => this.#isUndated(name, columnOf(rows, column))),
    };
  }

  /** A delimiter that starts to give even rows only below where another does lies inside that one's fields. */
  #likeliest(samples: readonly Sample[]): Sample | undefined {
    const even = samples.filter(({ width }) => width > 1);
    if (even.length === 0) return samples.find(({ rows }) => rows[0]?.cells.length > 1);
    const evenRows = ({ rows, width }: Sample) => rows.filter(({ cells }) => cells.length === width);
    const covers = (a: Sample, b: Sample) => {
      const [{ start }] = evenRows(b);
      return evenRows(a).some((row) => row.start <= start && start < row.next.at);
    };
    const staysEven = (sample: Sample) => sample.rows.slice(-evenRows(sample).length)[0] === evenRows(sample)[0];
    const beats = (a: Sample, b: Sample) => covers(a, b) && (!covers(b, a) || a.width > b.width);
    const left = even.filter((sample) => !even.some((other) => beats(other, sample)));
    const known = even.filter(({ rows }) => rows.slice(0, MOST_TITLE_ROWS).some((row) => this.#known(row) > 0));
    const settled = [known, left, left.filter(staysEven)].find(({ length }) => length === 1);
    if (settled) return settled[0];
    const choices = even.map(({ dialect }) => shown(dialect.delimiter)).join(" or ");
    throw this.#doubt(`could have ${choices} between its fields. Pass --delimiter to say which`);
  }

  #isUndated(name: string, cells: readonly string[]): boolean {
    const { newFields, dateFormat } = this.#options;
    const added = newFields === "add" && this.#fields.find(name) === UNKNOWN;
    return added && !dateFormat && cells.length > 0 && cells.every((cell) => LOCAL_DATE.test(cell));
  }

  #known({ cells }: SampleRow): number {
    return cells.filter((cell) => this.#fields.find(cell) !== UNKNOWN).length;
  }

  /** A row is passed over only if it is narrower than the table or names no field, and a later one is plainly the header. */
  #headerRow({ rows }: Sample): SampleRow {
    const [first] = rows;
    const top = rows.slice(0, MOST_TITLE_ROWS);
    const named = top.find((row) => 2 * this.#known(row) > row.used);
    if (named && (named === first || (named.used > 1 && this.#known(first) < 2))) return named;

    const width = commonest(rows.map(({ used }) => used));
    const below = (row: SampleRow) => rows.slice(rows.indexOf(row) + 1);
    const figures = (row: SampleRow, column: number) => {
      const cells = columnOf(below(row), column);
      return cells.length > 0 && cells.every(isFigure);
    };
    const isWords = (row: SampleRow) => row.used >= width && !row.cells.some(isFigure);
    const overFigures = (row: SampleRow) =>
      row.cells.some((cell, i) => cell !== "" && !isFigure(cell) && figures(row, i));
    const afterGap = (row: SampleRow) => rows[rows.indexOf(row) - 1].next.line < row.line;

    if (first.used >= width) {
      const second = rows[1];
      if (second && afterGap(second) && isWords(second) && overFigures(second)) {
        throw this.#doubt(`could have its header on line ${first.line} or ${second.line}. Pass --header-line`);
      }
      // Loaded as a row, a second header or a row of units would turn the columns of numbers into text.
      const isLabel = (cell: string) => cell !== "" && cell !== this.#options.nullText && !USUAL_NULLS.test(cell);
      const labels = rows.length > 3 && this.#known(first) === 0 && !second.cells.some(isFigure);
      if (labels && second.cells.some((cell, i) => isLabel(cell) && figures(second, i))) {
        throw this.#doubt(
          `has words on line ${second.line}, above columns of numbers. Pass --header-line ${second.line} if that is the header, with --columns if it holds units, or --header-line ${first.line} if it is data`,
        );
      }
      const isYear = (cell: string) => /^(19|20)\d\d$/.test(cell);
      if (this.#known(first) > 0 || overFigures(first)) return first;
      if (!first.cells.some((cell) => isFigure(cell) && !isYear(cell))) return first;
      throw this.#doubt(
        `seems to have no header: line ${first.line} holds numbers or dates. Name the columns with --columns a,b,c, or pass --header-line ${first.line} if it is the header`,
      );
    }
    const wide = top.find(({ used }) => used >= width);
    const padded = first.used === 1 && first.cells.length > 1;
    const setOff = wide && (padded || first.cells[0]?.startsWith("#") || (first.used === 1 && afterGap(wide)));
    if (wide && isWords(wide) && (setOff || overFigures(wide))) return wide;
    if (first.used > 1 && first.cells.length >= width) return first;
    throw this.#doubt(
      `has ${first.used} of its ${width} fields on line ${first.line}, which may be a title or the header. Pass --header-line with the header's line, and check --delimiter`,
    );
  }

  #check({ cells, line, start, end }: SampleRow, bytes: Buffer): void {
    const where = `its header on line ${line}`;
    if (!isUtf8(bytes.subarray(start, end))) {
      throw this.#doubt(`is not UTF-8 in ${where}. Pass --encoding, such as --encoding windows-1252`);
    }
    if (cells.length === 0) throw this.#doubt(`has a broken quote in ${where}. Correct it, or check --quote`);
    if (cells.length > MAX_COLUMNS) throw this.#doubt(`has more than ${MAX_COLUMNS} columns in ${where}`);
    const twice = cells.find((cell, i) => cell !== "" && cells.indexOf(cell) < i);
    if (twice === undefined) return;
    throw this.#doubt(
      `has the name ${JSON.stringify(twice)} twice in ${where}. Rename one, or pass --header-line ${line} and --columns with all the names`,
    );
  }

  #doubt(what: string): OnceflowError {
    return new OnceflowError("usage", "CSV_HEADER", `${this.#file} ${what}.`);
  }
}

function conclude(names: readonly string[], rows: readonly SampleRow[], delimiter: number) {
  const named = names.findLastIndex((name) => name !== "") + 1;
  const count = rows[0]?.cells.length ?? 0;
  // Some programs end every row with a delimiter, or only the header. On some rows alone it would hide a shifted field.
  const alike = count >= named && rows.every(({ cells, used }) => cells.length === count && used <= named);
  const width = alike && count <= MAX_COLUMNS ? count : names.length;
  const even = rows.filter(({ cells }) => cells.length === width);
  const mark = markShown(Array.from({ length: width }, (_, column) => columnOf(even, column)));
  // Between commas, "1,2" is as likely a list.
  return { width, mark: mark === "," && delimiter === 0x2c ? undefined : mark };
}
