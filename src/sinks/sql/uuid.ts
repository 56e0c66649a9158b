import { allocate } from "../../data/buffers.ts";
import { type Conversion, type Rules, reasonOf } from "./conversion.ts";

const HEX = Int8Array.from({ length: 256 }, (_, byte) =>
  "0123456789abcdef".indexOf(String.fromCharCode(byte).toLowerCase()),
);

/** Takes 32 hex digits, perhaps in braces, with a hyphen after any group of four. */
function readUuid(text: Uint8Array, at: number, end: number, bytes: Uint8Array, out: number): boolean {
  if (text[at] === 0x7b && text[end - 1] === 0x7d) {
    at++;
    end--;
  }
  for (let i = 0; i < 16; i++, at += 2) {
    if (text[at] === 0x2d && i > 0 && (i & 1) === 0) at++;
    if (at + 2 > end) return false;
    const byte = (HEX[text[at]] << 4) | HEX[text[at + 1]];
    if (byte < 0) return false;
    bytes[out + i] = byte;
  }
  return at === end;
}

/** From text to 16 bytes a row. */
export function uuid(rules: Rules): Conversion {
  const reason = reasonOf(rules, "is not a UUID");
  return (column, length, refuse) => {
    const { gaps } = column;
    const from = column.offsets as Int32Array;
    const values = allocate(16 * length);
    const offsets = new Int32Array(length + 1);
    for (let row = 0; row < length; row++) {
      offsets[row + 1] = 16 * row + 16;
      if (gaps !== undefined && gaps[row] !== 0) continue;
      if (!readUuid(column.values as Uint8Array, from[row], from[row + 1], values, 16 * row)) refuse(row, reason);
    }
    return { gaps, values, offsets };
  };
}
