import { ABSENT, NULL } from "../../batch.ts";
import { Input } from "../../read/input.ts";
import { PLAIN_READERS } from "../../read/kinds.ts";
import { Names, UNKNOWN } from "../../read/names.ts";
import { slotOf } from "../../read/nested.ts";
import { readSlot, type Slot } from "../../read/slot.ts";
import { type ColumnWriter, GAP_FAULTS } from "../../writer.ts";
import { mayWiden, unknownFault } from "../json/options.ts";
import type { Survey, Surveyed } from "../json/survey.ts";
import type { Header } from "./header.ts";
import { asText, type InPlace, inPlace, unquote } from "./in-place.ts";
import type { Notation } from "./numerals.ts";
import type { CsvOptions } from "./options.ts";
import type { Cells } from "./rows.ts";
import { declaredToken, inferredToken, type Token, USUAL_NULLS } from "./tokens.ts";

/** A column of the file and the field that it fills. */
interface Target extends Slot {
  readonly cell: number;
  readonly inferred: boolean;
  readonly quick: InPlace;
}

const TOTAL = /^(?:(?:grand |sub)?totals?|sum):?$/i;

/** Reads the fields of rows that share a header into the schema's columns. */
export class RowReader {
  /** Whether the header alone keeps every row from being read. The survey then says why, or widens the schema. */
  readonly misfit: boolean;
  /** Whether any column fills a field. */
  readonly matches: boolean;
  readonly #header: Header;
  readonly #cells: Cells;
  readonly #notation: Notation;
  readonly #nullText: Buffer | undefined;
  readonly #names: readonly string[];
  readonly #byCell: readonly (Target | undefined)[];
  readonly #targets: readonly Target[];
  readonly #missing: readonly ColumnWriter[];
  /** Columns with no name and no field. They count only where they hold a value. */
  readonly #unnamed: readonly number[];
  readonly #ignores: boolean;
  readonly #strays: ColumnWriter | undefined;
  readonly #scratch: Input;
  #buffer: Buffer = Buffer.alloc(0);
  #failed: Target | undefined;

  constructor(header: Header, cells: Cells, writers: readonly ColumnWriter[], options: CsvOptions) {
    const { decimalMark, nullText, newFields = "ignore" } = options;
    this.#header = header;
    this.#cells = cells;
    this.#scratch = new Input(options);
    this.#nullText = nullText ? Buffer.from(nullText) : undefined;
    this.#notation = { mark: decimalMark ?? header.mark, said: !!decimalMark, semicolons: header.delimiter === 0x3b };
    this.#names = header.names.map((name, cell) => name || `column_${cell + 1}`);
    this.#ignores = newFields === "ignore";

    const names = new Names([...writers.map(({ field }) => field.name), ...Object.keys(options.reserved ?? {})]);
    const taken = names.taken(this.#names.map((name) => ({ name })));
    const strays = writers.findIndex(({ field }) => field.name === options.strays);
    const matches = this.#names
      .map((name) => names.find(name, taken))
      .map((index) => (index === strays ? UNKNOWN : index));
    this.#strays = writers[strays];
    this.#byCell = matches.map((index, cell) => {
      const writer = writers[index];
      if (!writer) return undefined;
      const { type } = writer.field;
      const plain = mayWiden(writer.field, options) && type.kind !== "json" ? PLAIN_READERS.get(type.kind) : undefined;
      const read = plain ?? slotOf(writer, unknownFault(options, true)).read;
      return { writer, read, cell, inferred: !!plain, quick: inPlace(type, read, this.#notation, !!plain) };
    });
    this.#targets = this.#byCell.filter((target) => target !== undefined);
    this.#missing = writers.filter((_, index) => !matches.includes(index) && index !== strays);
    const unknown = matches.flatMap((index, cell) => (index === UNKNOWN && !this.#ignores ? cell : []));
    this.#unnamed = unknown.filter((cell) => header.names[cell] === "");
    this.matches = this.#targets.length > 0 || strays >= 0;
    this.misfit =
      unknown.length > this.#unnamed.length ||
      matches.some((index) => index >= writers.length) ||
      new Set(this.#targets.map(({ writer }) => writer)).size < this.#targets.length ||
      this.#missing.some(({ field }) => !field.optional);
  }

  /** Stores the row that was split last, and says whether it could. */
  read(input: Input, row: number): boolean {
    const { starts, ends, quoted } = this.#cells;
    const targets = this.#targets;
    const nulls = this.#nullText !== undefined;
    for (let i = 0; i < targets.length; i++) {
      const target = targets[i];
      const { cell, writer, quick } = target;
      const start = starts[cell];
      const end = ends[cell];
      writer.gaps[row] = 0;
      if (quick === asText && quoted[cell] === 1) unquote(input, start, end, writer, row, this.#header.quote);
      else if (start === end || (nulls && this.#isNull(input, cell)) || !quick(input, start, end, writer, row)) {
        if (!this.#readRare(input, target, row)) return false;
      }
    }
    const missing = this.#missing;
    for (let i = 0; i < missing.length; i++) missing[i].gap(row, ABSENT);
    if (this.#strays) this.#gather(input, this.#strays, row);
    return this.#unnamed.length === 0 || this.#unnamed.every((cell) => starts[cell] === ends[cell]);
  }

  /** Why `read` failed. */
  reason(input: Input): string {
    const failed = this.#failed;
    if (!failed) return "The row has a value in a column with no name.";
    this.#failed = undefined;
    this.#scratch.within(failed.writer.field.name);
    const text = this.#text(input, failed.cell);
    const hint = USUAL_NULLS.test(text) ? ` Pass --null '${text}' if that stands for null.` : "";
    const reason = this.#scratch.reason();
    const serial = /^\d{5}(?:[.,]\d+)?$/.test(text) && reason.includes("--epoch-unit");
    return reason + (serial ? " If it is a spreadsheet's count of days, save the column as dates instead." : hint);
  }

  /**
   * Shows the row that was split last to the survey, and gives any reason to refuse it. Files that quote every field
   * write null as "", so that says nothing of a type unless `emptyIsText`.
   */
  survey(input: Input, survey: Survey, emptyIsText: (name: string) => boolean): string | undefined {
    const { starts, ends, quoted } = this.#cells;
    const [first] = this.#byCell;
    if ((first ? first.inferred && first.quick !== asText : !this.#ignores) && TOTAL.test(this.#text(input, 0))) {
      return "The row looks like a row of totals, and would turn its first column into text.";
    }
    const members: Surveyed[] = [];
    let tokens = "";
    let at = 0;
    for (const [cell, name] of this.#names.entries()) {
      const target = this.#byCell[cell];
      const empty = starts[cell] === ends[cell];
      if (empty && this.#unnamed.includes(cell)) continue;
      let token: Token = "null";
      if (empty && quoted[cell] && (!target || target.inferred) && emptyIsText(target?.writer.field.name ?? name)) {
        token = '""';
      } else if (!this.#isNull(input, cell, target) && (target || !this.#ignores)) {
        token = this.#token(input, cell, target);
      }
      if (typeof token === "object") {
        this.#scratch.fail(token.fault);
        this.#scratch.within(name);
        return this.#scratch.reason();
      }
      const absent = token === "null" && target?.writer.field.nullable === false && target.writer.field.optional;
      if (!absent) members.push({ name, at });
      tokens += `${token} `;
      at += Buffer.byteLength(token) + 1;
    }
    this.#scratch.load(tokens);
    return survey.take(this.#scratch, members);
  }

  /** Values stay text, since no column gives them a type. */
  #gather(input: Input, writer: ColumnWriter, row: number): void {
    const members = this.#names.flatMap((name, cell) => {
      const skipped = this.#byCell[cell] || this.#isNull(input, cell);
      return skipped ? [] : `${JSON.stringify(name)}:${JSON.stringify(this.#text(input, cell))}`;
    });
    writer.gaps[row] = 0;
    writer.setText(row, `{${members.join(",")}}`);
  }

  #readRare(input: Input, target: Target, row: number): boolean {
    const { cell, writer } = target;
    const scratch = this.#scratch;
    const awaitsType = writer.field.type.kind === "null" && this.#cells.quoted[cell] === 1;
    if (!awaitsType && this.#isNull(input, cell, target)) {
      const gap = writer.field.nullable ? NULL : ABSENT;
      writer.gap(row, gap);
      if (writer.allows(gap)) return true;
      scratch.fail(GAP_FAULTS[NULL].replace("null", "empty"));
    } else {
      const token = this.#token(input, cell, target);
      if (typeof token === "object") scratch.fail(token.fault);
      else if (scratch.load(token) === readSlot(scratch, 0, target, row)) return true;
    }
    this.#failed = target;
    return false;
  }

  /** Only text can be empty or blank, so in a field of another type those are null as well. */
  #isNull(input: Input, cell: number, target?: Target): boolean {
    const { starts, ends, quoted } = this.#cells;
    const { bytes } = input;
    const end = ends[cell];
    let at = starts[cell];
    const text = this.#nullText;
    if (!quoted[cell] && end - at === text?.length && text.compare(bytes, at, end) === 0) return true;
    if (target && target.quick !== asText && !target.inferred) while (at < end && bytes[at] === 0x20) at++;
    return at === end && !(quoted[cell] && target?.quick === asText);
  }

  #token(input: Input, cell: number, target: Target | undefined): Token {
    const text = this.#text(input, cell);
    if (target?.quick === asText) return JSON.stringify(text);
    if (!target || target.inferred) return inferredToken(text, this.#notation, this.#scratch.options.dateFormat);
    return declaredToken(text, target.writer.field.type, this.#notation);
  }

  #text(input: Input, cell: number): string {
    if (this.#buffer.buffer !== input.bytes.buffer) this.#buffer = Buffer.from(input.bytes.buffer);
    return this.#cells.text(this.#buffer, cell);
  }
}
