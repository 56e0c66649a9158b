import { type Column, NULL, PRESENT } from "../../../data/batch.ts";
import { Input } from "../../../data/read/input.ts";
import { skipComma, skipSpace, skipValue } from "../../../data/read/syntax.ts";
import { readJson } from "../../../data/read/text.ts";
import { ColumnWriter, finishColumns, writeText } from "../../../data/writer.ts";

export const MAX_DIMENSIONS = 6;

const NOT_AN_ARRAY = "is neither a JSON array nor an array literal such as {1,2}";
const RAGGED = "is not rectangular, as an array in PostgreSQL must be";
const BLANKS = " \t\n\r\v\f";

function skipBlanks(text: string, at: number): number {
  while (at < text.length && BLANKS.includes(text[at])) at++;
  return at;
}

/** Splits arrays, as JSON or as literals, into one column of elements as JSON, and finds the shape of each. */
export class ArrayReader {
  /** The number of elements so far. */
  count = 0;
  /** The last array's dimensions: how many, and the length and first index of each. An empty array has none. */
  dimensions = 0;
  readonly lengths = new Int32Array(MAX_DIMENSIONS);
  readonly lowerBounds = new Int32Array(MAX_DIMENSIONS);
  readonly #elements = new ColumnWriter({ name: "", type: { kind: "json" }, nullable: true, optional: true });
  readonly #input = new Input({});
  readonly #delimiter: string;
  /** The elements are JSON themselves, so an inner array is an element and not a dimension. */
  readonly #ofJson: boolean;
  #fault = "";

  constructor(delimiter: string, ofJson: boolean) {
    this.#delimiter = delimiter;
    this.#ofJson = ofJson;
  }

  /** Reads a row of a JSON column, or says what is wrong with it and keeps none of its elements. */
  read(column: Column, row: number): string | undefined {
    const input = this.#input;
    const values = column.values as Uint8Array;
    const offsets = column.offsets as Int32Array;
    const size = offsets[row + 1] - offsets[row];
    input.reserve(size);
    for (let i = 0, from = offsets[row]; i < size; i++) input.bytes[i] = values[from + i];
    input.bytes[size] = 0;
    const before = this.count;
    this.#fault = NOT_AN_ARRAY;
    this.dimensions = 0;
    for (let i = 0; i < MAX_DIMENSIONS; i++) {
      this.lengths[i] = -1;
      this.lowerBounds[i] = 1;
    }
    const at = skipSpace(input.bytes, 0);
    if (input.bytes[at] === 0x22 ? this.#text(input.text(at, skipValue(input, at, 0))) : this.#json(at, 0) >= 0)
      return undefined;
    this.count = before;
    return this.#fault;
  }

  /** Gives the elements, and starts again. */
  finish(): Column {
    const [column] = finishColumns([this.#elements], this.count);
    this.count = 0;
    this.#input.reset();
    return column;
  }

  #fail(fault: string): false {
    this.#fault = fault;
    return false;
  }

  #open(depth: number): boolean {
    return depth < MAX_DIMENSIONS || this.#fail(`has more than ${MAX_DIMENSIONS} dimensions`);
  }

  /** Makes room for an element at this depth. All must lie at one depth. */
  #element(depth: number): boolean {
    this.dimensions ||= depth + 1;
    this.#elements.reserve(this.count + 1);
    this.#elements.gaps[this.count] = PRESENT;
    return this.dimensions === depth + 1 || this.#fail(RAGGED);
  }

  #close(depth: number, length: number): boolean {
    if (length === 0 && depth > 0) return this.#fail("holds an empty array, which an array in PostgreSQL cannot");
    if (this.lengths[depth] < 0) this.lengths[depth] = length;
    return this.lengths[depth] === length || this.#fail(RAGGED);
  }

  /** Gives the array's end, or -1. */
  #json(at: number, depth: number): number {
    const input = this.#input;
    const { bytes } = input;
    if (bytes[at] !== 0x5b || !this.#open(depth)) return -1;
    let length = 0;
    for (at = skipSpace(bytes, at + 1); bytes[at] !== 0x5d; length++) {
      if (bytes[at] === 0x5b && !this.#ofJson) at = this.#json(at, depth + 1);
      else if (!this.#element(depth)) return -1;
      else if (bytes[at] !== 0x6e) at = readJson(input, at, this.#elements, this.count++);
      else {
        at = skipValue(input, at, depth);
        this.#elements.gap(this.count++, NULL);
      }
      if (at >= 0) at = skipComma(input, at, 0x5d);
      if (at < 0) return -1;
    }
    return this.#close(depth, length) ? at + 1 : -1;
  }

  /** A string holds a literal, perhaps after its bounds, or a JSON array. */
  #text(whole: string): boolean {
    const text = whole.trim();
    const bounds = /^((?:\[-?\d{1,9}:-?\d{1,9}\]){1,6})=/.exec(text);
    if (!bounds && text.startsWith("[")) {
      const input = this.#input;
      input.reserve(3 * text.length);
      const end = writeText(text, input.bytes, 0);
      input.bytes[end] = 0;
      return this.#json(0, 0) === end;
    }
    if (this.#literal(text, skipBlanks(text, bounds?.[0].length ?? 0), 0) !== text.length) return false;
    const ranges = [...(bounds?.[1] ?? "").matchAll(/(-?\d+):(-?\d+)/g)].map(([, from, to]) => [
      Number(from),
      Number(to),
    ]);
    this.lowerBounds.set(ranges.map(([from]) => from));
    const fits =
      ranges.length === this.dimensions && ranges.every(([from, to], i) => to - from + 1 === this.lengths[i]);
    return !bounds || fits || this.#fail("has bounds that do not match its elements");
  }

  /** Gives the literal's end, or -1. */
  #literal(text: string, at: number, depth: number): number {
    if (text[at] !== "{" || !this.#open(depth)) return -1;
    let length = 0;
    for (at = skipBlanks(text, at + 1); length > 0 || text[at] !== "}"; at = skipBlanks(text, at + 1)) {
      if (text[at] === "{") at = this.#literal(text, at, depth + 1);
      else at = this.#element(depth) ? this.#word(text, at) : -1;
      if (at < 0) return -1;
      length++;
      at = skipBlanks(text, at);
      if (text[at] !== this.#delimiter) break;
    }
    return text[at] === "}" && this.#close(depth, length) ? at + 1 : -1;
  }

  /** Stores a literal's element, quoted or bare, and gives its end or -1. */
  #word(text: string, start: number): number {
    const quoted = text[start] === '"';
    const stops = quoted ? '"' : `{}"${this.#delimiter}`;
    const first = quoted ? start + 1 : start;
    let end = first;
    let at = first;
    for (; at < text.length && !stops.includes(text[at]); at++) {
      const escaped = text[at] === "\\";
      if (escaped) at++;
      if (quoted || escaped || !BLANKS.includes(text[at])) end = at + 1;
    }
    if (at >= text.length || end === start) return -1;
    const word = text.slice(first, end);
    if (!quoted && /^null$/i.test(word)) this.#elements.gap(this.count++, NULL);
    else {
      const value = word.replace(/\\(.)/gs, "$1");
      this.#elements.setText(this.count++, this.#ofJson ? value : JSON.stringify(value));
    }
    return quoted ? at + 1 : at;
  }
}
