import { characterLength, plainBytes } from "../../read/syntax.ts";
import { MAX_RECORD_BYTES } from "../../types.ts";
import { type ColumnWriter, roomFor, writeText } from "../../writer.ts";
import type { Read, Wire } from "./wire.ts";

// These add to the text of a row, whose end so far is `writer.offsets[row + 1]`.

/** Makes a reader that appends into one that writes the whole row. */
export function fromStart(append: Read): Read {
  return (wire, at, writer, row) => {
    writer.offsets[row + 1] = writer.offsets[row];
    return append(wire, at, writer, row);
  };
}

/** Makes room for `size` more bytes and a word to spare, and gives their place. */
export function extend(writer: ColumnWriter, row: number, size: number): number {
  const out = writer.offsets[row + 1];
  if (out + size + 4 > writer.room) writer.reserveBytes(out + size + 4);
  writer.offsets[row + 1] = out + size;
  return out;
}

export function appendByte(writer: ColumnWriter, row: number, byte: number): void {
  const out = extend(writer, row, 1);
  writer.bytes[out] = byte;
}

export function appendText(writer: ColumnWriter, row: number, text: string): void {
  const out = extend(writer, row, roomFor(text));
  writer.offsets[row + 1] = writeText(text, writer.bytes, out);
}

/** Text that is appended often: its length in bytes, and then its bytes as words. */
export type Literal = Int32Array;

export function literalOf(text: string): Literal {
  const size = Buffer.byteLength(text);
  const literal = new Int32Array(1 + Math.ceil(size / 4));
  literal[0] = size;
  Buffer.from(literal.buffer).write(text, 4);
  return literal;
}

export function appendLiteral(writer: ColumnWriter, row: number, literal: Literal): void {
  const out = extend(writer, row, literal[0]) - 4;
  for (let i = 1; i < literal.length; i++) writer.view.setInt32(out + 4 * i, literal[i], true);
}

/** The length from which a native copy repays the view that it needs. */
const LONG_COPY = 128;

export function appendRun(wire: Wire, at: number, end: number, writer: ColumnWriter, row: number): void {
  let out = extend(writer, row, end - at);
  if (end - at >= LONG_COPY) writer.bytes.set(wire.bytes.subarray(at, end), out);
  else for (; at < end; at += 4, out += 4) writer.view.setInt32(out, wire.view.getInt32(at, true), true);
}

/** Appends a number below 2^31 with at least `least` digits, and a point before the last `scale` of them. */
function appendDigits(writer: ColumnWriter, row: number, value: number, least: number, scale: number): void {
  const estimate = Math.imul(32 - Math.clz32(value), 1233) >> 12;
  const digits = Math.max(estimate + (value >= POWERS[estimate] ? 1 : 0), least);
  const size = scale > 0 ? digits + 1 : digits;
  const first = extend(writer, row, size);
  const { bytes } = writer;
  let out = first + size;
  for (let place = 1; place <= digits; place++) {
    const rest = (value / 10) | 0;
    bytes[--out] = 0x30 + value - Math.imul(rest, 10);
    if (place === scale) bytes[--out] = 0x2e;
    value = rest;
  }
}

const POWERS = Int32Array.from({ length: 10 }, (_, power) => 10 ** power);

/** Appends a safe integer with a point before its last `scale` digits. */
export function appendNumber(writer: ColumnWriter, row: number, value: number, scale: number): void {
  if (value < 0) appendByte(writer, row, 0x2d);
  const size = Math.abs(value);
  if (size < 1e9) appendDigits(writer, row, size | 0, scale + 1, scale);
  else {
    const upper = Math.floor(size / 1e9) | 0;
    appendDigits(writer, row, upper, scale - 8, scale - 9);
    appendDigits(writer, row, (size - upper * 1e9) | 0, 9, scale <= 9 ? scale : 0);
  }
}

const NOT_TEXT = "is not valid UTF-8";

/** Gives `end` if the run is UTF-8, and otherwise -1. */
export function checkText(wire: Wire, at: number, end: number): number {
  const { view } = wire;
  while (at < end) {
    const word = view.getInt32(at, true);
    if ((word & 0x80808080) === 0) at += 4;
    else if ((word & 0x80) === 0) at++;
    else {
      const length = characterLength(wire, word);
      at += length;
      if (length < 0 || at > end) return wire.fail(NOT_TEXT);
    }
  }
  return end;
}

const ESCAPED = Array.from({ length: 0x80 }, (_, byte) => JSON.stringify(String.fromCharCode(byte)).slice(1, -1));

/** Appends a run of UTF-8 as a JSON string. Most are plain ASCII, so words are copied first and looked at afterwards. */
export function appendQuoted(wire: Wire, at: number, end: number, writer: ColumnWriter, row: number): number {
  const { view } = wire;
  const out = extend(writer, row, end - at + 2) + 1 - at;
  let next = at;
  for (let plain = 4; plain === 4 && next < end; next += plain) {
    const word = view.getInt32(next, true);
    writer.view.setInt32(out + next, word, true);
    plain = plainBytes(word);
  }
  writer.bytes[out + at - 1] = 0x22;
  writer.bytes[out + end] = 0x22;
  if (next >= end) return end;
  writer.offsets[row + 1] = out + at - 1;
  return checkText(wire, at, end) < 0 ? -1 : appendEscaped(wire, at, end, writer, row);
}

function appendEscaped(wire: Wire, at: number, end: number, writer: ColumnWriter, row: number): number {
  const { bytes, view } = wire;
  appendByte(writer, row, 0x22);
  let first = at;
  while (at < end) {
    const plain = plainBytes(view.getInt32(at, true));
    at += plain;
    if (plain === 4 || at >= end || bytes[at++] > 0x7f) continue;
    appendRun(wire, first, at - 1, writer, row);
    appendText(writer, row, ESCAPED[bytes[at - 1]]);
    first = at;
  }
  appendRun(wire, first, end, writer, row);
  appendByte(writer, row, 0x22);
  return end;
}

/** Ends a member or an item with a comma. Names are not in the record, so its JSON can be far larger than it is. */
export function appendComma(wire: Wire, writer: ColumnWriter, row: number): boolean {
  appendByte(writer, row, 0x2c);
  if (writer.offsets[row + 1] - writer.offsets[row] <= MAX_RECORD_BYTES) return true;
  return wire.fail(`is larger than ${MAX_RECORD_BYTES / 2 ** 20} MiB as JSON`) >= 0;
}

/** Closes an object or an array, in place of its last comma. */
export function appendClosing(writer: ColumnWriter, row: number, bracket: number): void {
  if (writer.bytes[writer.offsets[row + 1] - 1] === 0x2c) writer.offsets[row + 1]--;
  appendByte(writer, row, bracket);
}
