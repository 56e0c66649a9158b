import type { Words } from "./words.ts";

const MINUS = 0x2d;
const POINT = 0x2e;
const ZERO = 0x30;
const LETTER_E = 0x65;
/** Past this many zeros, a power of ten is spelt with an exponent. */
const MAX_ZEROS = 64;

let text = Buffer.alloc(256);

/** Pushes the one spelling that all decimals of this value share: 1.50 and 15e-1 become 1.5. */
export function pushCanonicalDecimal(words: Words, bytes: Uint8Array, start: number, end: number): void {
  let first = -1;
  let last = -1;
  let point = -1;
  let at = start;
  for (; at < end && (bytes[at] | 0x20) !== LETTER_E; at++) {
    const byte = bytes[at];
    if (byte === POINT) point = at;
    else if (byte > ZERO) {
      if (first < 0) first = at;
      last = at;
    }
  }
  if (first < 0) return void words.push(1).push(ZERO);
  if (point < 0) point = at;
  let exponent = 0;
  for (let i = at + 1; i < end; i++) if (bytes[i] >= ZERO) exponent = exponent * 10 + bytes[i] - ZERO;
  if (at + 1 < end && bytes[at + 1] === MINUS) exponent = -exponent;

  const digits = last - first + (first < point && point < last ? 0 : 1);
  const whole = (first < point ? point - first : point - first + 1) + exponent;
  const plain = whole >= -MAX_ZEROS && whole <= digits + MAX_ZEROS;
  if (text.length < digits + 2 * MAX_ZEROS) text = Buffer.alloc(2 * (digits + MAX_ZEROS));
  let length = 0;
  if (bytes[start] === MINUS) text[length++] = MINUS;
  if (plain && whole <= 0) {
    text[length++] = ZERO;
    text[length++] = POINT;
    for (let i = whole; i < 0; i++) text[length++] = ZERO;
  }
  for (let i = first, written = 0; i <= last; i++) {
    if (i === point) continue;
    text[length++] = bytes[i];
    if (++written === whole && i < last) text[length++] = POINT;
  }
  if (plain) for (let i = digits; i < whole; i++) text[length++] = ZERO;
  else length += text.write(`e${whole - digits}`, length, "latin1");
  words.pushBytes(text, 0, length);
}
