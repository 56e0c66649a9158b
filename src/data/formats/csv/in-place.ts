import type { Input, Reader } from "../../read/input.ts";
import { copyText } from "../../read/text.ts";
import type { DataType } from "../../types.ts";
import type { ColumnWriter } from "../../writer.ts";
import { type Notation, trustsPoint } from "./numerals.ts";
import { NUMERIC } from "./tokens.ts";

/** Stores a field in its usual spelling straight from the row's bytes. False leaves it to the general path. */
export type InPlace = (input: Input, start: number, end: number, writer: ColumnWriter, row: number) => boolean;

const TIMES: ReadonlySet<string> = new Set(["date", "time", "timestamp", "localTimestamp"]);

const never: InPlace = () => false;

export const asText: InPlace = (input, start, end, writer, row) => copyText(input, start, end, writer, row) >= 0;

/** Text between quotes, in which two quotes stand for one. */
export function unquote(input: Input, at: number, end: number, writer: ColumnWriter, row: number, quote: number): void {
  let out = writer.offsets[row];
  writer.reserveBytes(out + end - at);
  const { bytes } = writer;
  const source = input.bytes;
  for (; at < end; at++) {
    const byte = source[at];
    bytes[out++] = byte;
    if (byte === quote) at++;
  }
  writer.offsets[row + 1] = out;
}

function bare(read: Reader): InPlace {
  return (input, start, end, writer, row) => input.bytes[start] !== 0x22 && read(input, start, writer, row) === end;
}

/** The bytes on either side make way for quotes. */
function asString(read: Reader): InPlace {
  return (input, start, end, writer, row) => {
    const { bytes } = input;
    const before = bytes[start - 1];
    const after = bytes[end];
    bytes[start - 1] = bytes[end] = 0x22;
    const stop = read(input, start - 1, writer, row);
    bytes[start - 1] = before;
    bytes[end] = after;
    return stop === end + 1;
  };
}

/** Takes digits with at most one `mark`, which stands in for the point. */
function withMark(read: Reader, mark: number): InPlace {
  return (input, start, end, writer, row) => {
    const { bytes } = input;
    let point = -1;
    for (let at = bytes[start] === 0x2d ? start + 1 : start; at < end; at++) {
      if ((bytes[at] - 0x30) >>> 0 < 10) continue;
      if (bytes[at] !== mark || point >= 0) return false;
      point = at;
    }
    if (point >= 0) bytes[point] = 0x2e;
    const stop = read(input, start, writer, row);
    if (point >= 0) bytes[point] = mark;
    return stop === end;
  };
}

/** `inferred`: the type widens for what it cannot hold as written. */
export function inPlace({ kind }: DataType, read: Reader, notation: Notation, inferred: boolean): InPlace {
  if (kind === "string") return asText;
  if (TIMES.has(kind)) return asString(read);
  if (kind === "bool") return bare(read);
  if (!NUMERIC.has(kind)) return never;
  if (!trustsPoint(notation)) return withMark(read, notation.mark === "," ? 0x2c : -1);
  return inferred && kind === "decimal" ? withMark(read, 0x2e) : bare(read);
}
