/** The bytes that give a file its rows and fields. */
export interface Dialect {
  readonly delimiter: number;
  readonly quote: number;
  /** LF, with or without a CR before it, or else CR. */
  readonly newline: number;
  /** Spaces after a delimiter are no part of the field. */
  readonly spaced: boolean;
}

/** The quote that closes the one at `open`, or `limit`. Two in a row stand for one. */
function closingQuote(bytes: Uint8Array, open: number, limit: number, quote: number): number {
  for (let at = open + 1; at < limit; at++) {
    if (bytes[at] !== quote) continue;
    if (at + 1 === limit || bytes[at + 1] !== quote) return at;
    at++;
  }
  return limit;
}

/** Passes what may lie between a closing quote and the end of its field. */
function pastPadding(bytes: Uint8Array, at: number, limit: number, { delimiter, newline }: Dialect): number {
  while (at < limit && (bytes[at] === 0x20 || bytes[at] === 0x0d) && bytes[at] !== delimiter && bytes[at] !== newline)
    at++;
  return at;
}

function startsField(bytes: Uint8Array, start: number, at: number, { delimiter, spaced }: Dialect): boolean {
  while (spaced && at > start && bytes[at - 1] === 0x20) at--;
  return at === start || bytes[at - 1] === delimiter;
}

/**
 * The newline that ends the row at `start`. If the bytes end first, their length when they are `final`, and else -1.
 * A row with a broken quote ends with the line on which that quote opens, so that it takes no later row with it.
 */
export function rowEnd(bytes: Uint8Array, start: number, dialect: Dialect, final: boolean): number {
  const { delimiter, quote, newline } = dialect;
  const limit = bytes.length;
  for (let at = start; at < limit; at++) {
    const byte = bytes[at];
    if (byte === newline) return at;
    if (byte !== quote || !startsField(bytes, start, at, dialect)) continue;
    const close = closingQuote(bytes, at, limit, quote);
    const next = pastPadding(bytes, close + 1, limit, dialect);
    if (next >= limit && !final) return -1;
    if (close < limit && (next >= limit || bytes[next] === delimiter || bytes[next] === newline)) at = close;
    else {
      const end = bytes.indexOf(newline, at);
      if (end >= 0) return end;
      break;
    }
  }
  return final ? limit : -1;
}

/** Whether a row has nothing but delimiters and space, as a spreadsheet saves an empty one. */
export function isBlankRow(bytes: Uint8Array, at: number, end: number, { delimiter }: Dialect): boolean {
  while (at < end && (bytes[at] === delimiter || bytes[at] === 0x20 || bytes[at] === 0x09 || bytes[at] === 0x0d)) at++;
  return at === end;
}

/** A row's end without the CR before its newline. */
export function withoutReturn(bytes: Uint8Array, start: number, end: number): number {
  while (end > start && bytes[end - 1] === 0x0d) end--;
  return end;
}

export const UNCLOSED = -1;
export const TRAILING = -2;

/** Where the fields of one row lie, without their quotes. */
export class Cells {
  readonly starts: Int32Array;
  readonly ends: Int32Array;
  readonly quoted: Uint8Array;
  readonly #dialect: Dialect;

  /** Fields past `room` are counted and not kept. */
  constructor(dialect: Dialect, room: number) {
    this.#dialect = dialect;
    this.starts = new Int32Array(room);
    this.ends = new Int32Array(room);
    this.quoted = new Uint8Array(room);
  }

  /** Gives the number of fields, or `UNCLOSED` or `TRAILING` for a broken quote. */
  split(bytes: Uint8Array, at: number, end: number): number {
    const { starts, ends, quoted } = this;
    const { delimiter, quote, spaced } = this.#dialect;
    for (let count = 0; ; at++) {
      if (spaced) while (at < end && bytes[at] === 0x20) at++;
      let first = at;
      let last: number;
      const inQuotes = at < end && bytes[at] === quote;
      if (inQuotes) {
        last = closingQuote(bytes, first++, end, quote);
        if (last === end) return UNCLOSED;
        at = pastPadding(bytes, last + 1, end, this.#dialect);
        if (at < end && bytes[at] !== delimiter) return TRAILING;
      } else {
        while (at < end && bytes[at] !== delimiter) at++;
        last = at;
      }
      if (count < starts.length) {
        starts[count] = first;
        ends[count] = last;
        quoted[count] = inQuotes ? 1 : 0;
      }
      count++;
      if (at >= end) return count;
    }
  }

  text(bytes: Buffer, cell: number): string {
    const text = bytes.toString("utf8", this.starts[cell], this.ends[cell]);
    if (!this.quoted[cell]) return text;
    const quote = String.fromCharCode(this.#dialect.quote);
    return text.replaceAll(quote + quote, quote);
  }
}
