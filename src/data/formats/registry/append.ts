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

/** The length from which a native copy repays the view that it needs. */
const LONG_COPY = 128;

export function appendRun(wire: Wire, at: number, end: number, writer: ColumnWriter, row: number): void {
  let out = extend(writer, row, end - at);
  if (end - at >= LONG_COPY) writer.bytes.set(wire.bytes.subarray(at, end), out);
  else for (; at < end; at += 4, out += 4) writer.view.setInt32(out, wire.view.getInt32(at, true), true);
}

/** Appends a safe integer with a point before its last `scale` digits. */
export function appendNumber(writer: ColumnWriter, row: number, value: number, scale: number): void {
  if (value < 0) appendByte(writer, row, 0x2d);
  let rest = Math.abs(value);
  let digits = 1;
  for (let limit = 10; rest >= limit; limit *= 10) digits++;
  const size = scale > 0 ? Math.max(digits, scale + 1) + 1 : digits;
  const first = extend(writer, row, size);
  const { bytes } = writer;
  const point = scale > 0 ? first + size - 1 - scale : -1;
  for (let out = first + size - 1; out >= first; out--) {
    if (out === point) bytes[out--] = 0x2e;
    const next = rest < 2 ** 31 ? ((rest | 0) / 10) | 0 : Math.floor(rest / 10);
    bytes[out] = 0x30 + (rest - next * 10);
    rest = next;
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

/** Appends a run of UTF-8 as a JSON string. */
export function appendQuoted(wire: Wire, at: number, end: number, writer: ColumnWriter, row: number): number {
  if (checkText(wire, at, end) < 0) return -1;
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
