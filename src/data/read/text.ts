import type { ColumnWriter } from "../writer.ts";
import type { Input } from "./input.ts";
import { spelled } from "./spelled.ts";
import { beforeMark, characterLength, isNested, oddBytes, readEscape, skipBool, skipValue } from "./syntax.ts";

/** The length from which a native copy repays the view that it needs. */
const LONG_COPY = 128;

/** Stores a run of the input as it is, and gives its end. */
export function copyText(input: Input, at: number, end: number, writer: ColumnWriter, row: number): number {
  let out = writer.offsets[row];
  const last = out + end - at;
  if (last + 4 > writer.room) writer.reserveBytes(last + 4);
  writer.offsets[row + 1] = last;
  if (end - at >= LONG_COPY) writer.bytes.set(input.bytes.subarray(at, end), out);
  else for (; at < end; at += 4, out += 4) writer.view.setInt32(out, input.view.getInt32(at, true), true);
  return end;
}

export function readJson(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const end = skipValue(input, at, input.depth);
  return end < 0 ? -1 : copyText(input, at, end, writer, row);
}

function writeCodePoint(bytes: Uint8Array, out: number, point: number): number {
  if (point < 0x80) {
    bytes[out] = point;
    return out + 1;
  }
  const following = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  bytes[out++] = (0xff80 >> following) | (point >> (6 * following));
  for (let shift = 6 * (following - 1); shift >= 0; shift -= 6) bytes[out++] = 0x80 | ((point >> shift) & 0x3f);
  return out;
}

/** Stores a string's characters. Whole words are copied first and looked at afterwards. */
function unquote(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const { view } = input;
  let out = writer.offsets[row];
  for (at = (at + 1) | 0; ; ) {
    if (out + 8 > writer.room) writer.reserveBytes(out + 8);
    const to = writer.view;
    // The loop makes no call, so that V8 keeps both views in registers.
    let marks = 0;
    for (const last = (writer.room - 8) | 0; out <= last; at = (at + 4) | 0, out = (out + 4) | 0) {
      const word = view.getInt32(at, true);
      to.setInt32(out, word, true);
      marks = oddBytes(word);
      if (marks !== 0) break;
    }
    if (marks === 0) continue;
    const plain = beforeMark(marks);
    at = (at + plain) | 0;
    out = (out + plain) | 0;
    const byte = view.getUint8(at);
    if (byte === 0x22) break;
    if (byte === 0x5c) {
      const escaped = readEscape(input, at);
      if (escaped < 0) return -1;
      out = writeCodePoint(writer.bytes, out, escaped >> 4);
      at += escaped & 15;
    } else {
      const character = view.getInt32(at, true);
      const length = characterLength(input, character);
      if (length < 0) return -1;
      writer.view.setInt32(out, character, true);
      at += length;
      out += length;
    }
  }
  writer.offsets[row + 1] = out;
  return at + 1;
}

/** Any other value than a string is stored in its own spelling. */
export function readString(input: Input, at: number, writer: ColumnWriter, row: number): number {
  return input.bytes[at] === 0x22 ? unquote(input, at, writer, row) : readJson(input, at, writer, row);
}

export function plainString(input: Input, at: number, writer: ColumnWriter, row: number): number {
  return isNested(input.bytes[at]) ? -1 : readString(input, at, writer, row);
}

export function plainBool(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const end = skipBool(input, at);
  writer.bytes[row] = (5 - (end - at)) & 1;
  return end;
}

const spelledBool = spelled("true or false", (text, writer, row) => {
  const truth = /^(?:(true|t|yes|y|on|1)|false|f|no|n|off|0)$/i.exec(text);
  if (!truth) return "is not true or false";
  writer.bytes[row] = truth[1] ? 1 : 0;
});

export function readBool(input: Input, at: number, writer: ColumnWriter, row: number): number {
  const end = plainBool(input, at, writer, row);
  return end >= 0 ? end : spelledBool(input, at, writer, row);
}

/** `Buffer` passes over what it cannot decode, so the bytes count only if they give the same text back. */
function decodeBytes(text: string): Buffer | undefined {
  if (text.startsWith("\\x")) {
    const bytes = Buffer.from(text.slice(2), "hex");
    return bytes.toString("hex") === text.slice(2).toLowerCase() ? bytes : undefined;
  }
  const bytes = Buffer.from(text, "base64");
  const again = bytes.toString("base64");
  if (again === text) return bytes;
  const standard = text.replace(/\r?\n/g, "").replaceAll("-", "+").replaceAll("_", "/");
  return again === standard.padEnd(Math.ceil(standard.length / 4) * 4, "=") ? bytes : undefined;
}

export const readBytes = spelled("bytes", (text, writer, row, _input, quoted) => {
  const bytes = quoted ? decodeBytes(text) : undefined;
  if (!bytes) return "is not bytes in base64, or in hex after \\x";
  writer.setBytes(row, bytes);
});
