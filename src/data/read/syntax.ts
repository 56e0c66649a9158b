import { MAX_NESTING } from "../types.ts";
import type { Input } from "./input.ts";

// Bytes are written as numbers throughout the readers, since a constant from another module costs a load and a check:
//   0x22 "    0x2b +    0x2c ,    0x2d -    0x2e .    0x30 0    0x3a :    0x5b [    0x5c \    0x5d ]    0x7b {    0x7d }

export const NOT_JSON = "is not valid JSON";

export function skipSpace(bytes: Uint8Array, at: number): number {
  let byte = bytes[at];
  while (byte <= 0x20 && (byte === 0x20 || byte === 0x0a || byte === 0x0d || byte === 0x09)) byte = bytes[++at];
  return at;
}

export function isDigit(byte: number): boolean {
  return (byte - 0x30) >>> 0 < 10;
}

/**
 * Zero unless a little-endian word has a quote, a backslash, a control or a non-ASCII byte. The flip of a bit puts the
 * quote next to the controls, so that one subtraction finds both.
 */
export const oddBytes = (word: number): number =>
  (((word ^ 0x02020202) - 0x21212121) | ((word ^ 0x5c5c5c5c) - 0x01010101)) & 0x80808080;

/** How many bytes come before the first that `oddBytes` marked. */
export const beforeMark = (marks: number): number => (31 - Math.clz32(marks & -marks)) >> 3;

export function plainBytes(word: number): number {
  const marks = oddBytes(word);
  return marks === 0 ? 4 : beforeMark(marks);
}

/** The length of the multi-byte character that starts a little-endian word, or -1 if it is not valid UTF-8. */
export function characterLength(input: Input, word: number): number {
  if ((word & 0xc0e0) === 0x80c0 && (word & 0x1e) !== 0) return 2;
  // The masked bits tell overlong forms, surrogates and code points past U+10FFFF.
  if ((word & 0xc0c0f0) === 0x8080e0 && (word & 0x200f) !== 0 && (word & 0x200f) !== 0x200d) return 3;
  const plane = ((word & 7) << 2) | ((word >> 12) & 3);
  if ((word & 0xc0c0c0f8) === (0x808080f0 | 0) && plane >= 1 && plane <= 16) return 4;
  return input.fail((word & 0x80) === 0 ? NOT_JSON : "is not valid UTF-8");
}

const HEX = new Int8Array(256).fill(-1);
for (const digit of "0123456789abcdefABCDEF") HEX[digit.charCodeAt(0)] = Number.parseInt(digit, 16);

const ESCAPES = new Uint8Array(256);
for (const letter of '"\\/bfnrt') ESCAPES[letter.charCodeAt(0)] = JSON.parse(`"\\${letter}"`).charCodeAt(0);

/** The code unit of a `\uXXXX`, or a negative number. */
function codeUnit(bytes: Uint8Array, at: number): number {
  if (bytes[at] !== 0x5c || bytes[at + 1] !== 0x75) return -1;
  return (HEX[bytes[at + 2]] << 12) | (HEX[bytes[at + 3]] << 8) | (HEX[bytes[at + 4]] << 4) | HEX[bytes[at + 5]];
}

/** Reads the escape at `at`, and gives its code point times 16 plus its length, or -1. */
export function readEscape(input: Input, at: number): number {
  const { bytes } = input;
  const simple = ESCAPES[bytes[at + 1]];
  if (simple !== 0) return (simple << 4) | 2;
  const unit = codeUnit(bytes, at);
  if (unit < 0) return input.fail(NOT_JSON);
  if (unit === 0) input.sawNul = true;
  if (unit < 0xd800 || unit > 0xdfff) return (unit << 4) | 6;
  const low = codeUnit(bytes, at + 6);
  if (unit > 0xdbff || low < 0xdc00 || low > 0xdfff) return input.fail("holds a lone surrogate, which is not text");
  return ((0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00)) << 4) | 12;
}

/** Checks the string whose opening quote is at `at`, and gives its end. */
export const skipString = (input: Input, at: number): number => {
  const { view } = input;
  for (at = (at + 1) | 0; ; ) {
    let marks = oddBytes(view.getInt32(at, true));
    while (marks === 0) {
      at = (at + 4) | 0;
      marks = oddBytes(view.getInt32(at, true));
      if (marks !== 0) break;
      at = (at + 4) | 0;
      marks = oddBytes(view.getInt32(at, true));
    }
    at = (at + beforeMark(marks)) | 0;
    if (view.getUint8(at) === 0x22) return (at + 1) | 0;
    at = skipCharacter(input, at);
    if (at < 0) return -1;
  }
};

/** Passes an escape or a multi-byte character. */
function skipCharacter(input: Input, at: number): number {
  const step = input.bytes[at] === 0x5c ? readEscape(input, at) : characterLength(input, input.view.getInt32(at, true));
  return step < 0 ? -1 : at + (step & 15);
}

function skipDigits(bytes: Uint8Array, at: number): number {
  if (!isDigit(bytes[at])) return -1;
  do at++;
  while (isDigit(bytes[at]));
  return at;
}

/** The end of a JSON number, or -1. */
export function skipNumber(bytes: Uint8Array, at: number): number {
  if (bytes[at] === 0x2d) at++;
  at = bytes[at] === 0x30 ? at + 1 : skipDigits(bytes, at);
  if (at >= 0 && bytes[at] === 0x2e) at = skipDigits(bytes, at + 1);
  if (at < 0 || (bytes[at] | 0x20) !== 0x65) return at;
  return skipDigits(bytes, bytes[at + 1] === 0x2b || bytes[at + 1] === 0x2d ? at + 2 : at + 1);
}

/** The end of `true` or `false`, or -1. */
export function skipBool(input: Input, at: number): number {
  const word = input.view.getInt32(at, true);
  if (word === 0x65757274) return at + 4;
  return word === 0x736c6166 && input.bytes[at + 4] === 0x65 ? at + 5 : -1;
}

export function isNull(input: Input, at: number): boolean {
  return input.view.getInt32(at, true) === 0x6c6c756e;
}

export function isNested(byte: number): boolean {
  return byte === 0x7b || byte === 0x5b;
}

/** From the end of a key to the start of its value. */
export function skipColon(input: Input, at: number): number {
  at = skipSpace(input.bytes, at);
  return input.bytes[at] === 0x3a ? skipSpace(input.bytes, at + 1) : input.fail(NOT_JSON);
}

/** From the end of a member or an item to the start of the next, or to the closing bracket. */
export function skipComma(input: Input, at: number, closing: number): number {
  const { bytes } = input;
  at = skipSpace(bytes, at);
  if (bytes[at] === closing) return at;
  if (bytes[at] !== 0x2c) return input.fail(NOT_JSON);
  at = skipSpace(bytes, at + 1);
  return bytes[at] === closing ? input.fail(NOT_JSON) : at;
}

/** Checks a key, and gives its end. */
export function skipKey(input: Input, at: number): number {
  return input.bytes[at] === 0x22 ? skipString(input, at) : input.fail(NOT_JSON);
}

function skipNested(input: Input, at: number, depth: number): number {
  if (depth >= MAX_NESTING) return input.fail(`is nested more than ${MAX_NESTING} levels deep`);
  const { bytes } = input;
  const closing = bytes[at] + 2;
  at = skipSpace(bytes, at + 1);
  while (bytes[at] !== closing) {
    if (closing === 0x7d) {
      at = skipKey(input, at);
      if (at < 0) return -1;
      at = bytes[at] === 0x3a && bytes[at + 1] > 0x20 ? at + 1 : skipColon(input, at);
      if (at < 0) return -1;
    }
    at = skipValue(input, at, depth + 1);
    if (at < 0) return -1;
    // The constant is a comma and the next quote.
    at = input.view.getUint16(at, true) === 0x222c ? at + 1 : skipComma(input, at, closing);
    if (at < 0) return -1;
  }
  return at + 1;
}

/** Checks any value that lies within `depth` objects and arrays, and gives its end. */
export function skipValue(input: Input, at: number, depth: number): number {
  const byte = input.bytes[at];
  if (byte === 0x22) return skipString(input, at);
  if (isNested(byte)) return skipNested(input, at, depth);
  const end = byte <= 0x39 ? skipNumber(input.bytes, at) : isNull(input, at) ? at + 4 : skipBool(input, at);
  return end < 0 ? input.fail(NOT_JSON) : end;
}

export interface Member {
  readonly name: string;
  /** Where its value starts. */
  readonly at: number;
}

/** The members of the object at `at`, or undefined if it is not valid. For slow paths. */
export function membersOf(input: Input, at: number): Member[] | undefined {
  if (skipValue(input, at, input.depth) < 0) return undefined;
  const members: Member[] = [];
  for (at = skipSpace(input.bytes, at + 1); input.bytes[at] !== 0x7d; ) {
    const keyEnd = skipString(input, at);
    const member = { name: input.text(at, keyEnd), at: skipColon(input, keyEnd) };
    members.push(member);
    at = skipComma(input, skipValue(input, member.at, 0), 0x7d);
  }
  return members;
}
