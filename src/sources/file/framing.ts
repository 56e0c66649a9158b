import { viewOf } from "../../data/buffers.ts";
import type { Layout } from "./position.ts";

export const LF = 0x0a;
/** What a dead letter keeps of a record that is past the size limit. */
export const SAMPLE_BYTES = 64 * 1024;

const QUOTE = 0x22;
const COMMA = 0x2c;
const BACKSLASH = 0x5c;
const OPEN_ARRAY = 0x5b;
const CLOSE_ARRAY = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;

export function isSpace(byte: number): boolean {
  return byte === 0x20 || byte === LF || byte === 0x0d || byte === 0x09;
}

/** Where a chunk can be cut between records. */
export interface Cut {
  /** In the chunk. 0 if a record runs through all of it. */
  readonly at: number;
  /** The newlines since the last cut. */
  readonly lines: number;
  /** As in `FileDetail`, counted from the last cut. */
  readonly frames?: Uint32Array;
}

export interface Framer {
  /** As at the last cut. */
  readonly layout: Layout;
  /** `held` is the number of bytes that the caller holds since the last cut. */
  cut(chunk: Buffer, held: number): Cut;
}

const ARRAY = /^\s*\[\s*[{\]]/;
const WHOLE_LINE = /(^|\n)\{[^\n]+\}[ \t\r]*\n(?!\s*[\],}])/;

/** Tells JSON Lines, whose lines are trusted whatever they hold, from text whose brackets must be followed. */
export function layoutOf(first: Buffer): Layout {
  const text = first.toString("latin1", 0, SAMPLE_BYTES).replace(/^\xef\xbb\xbf/, "");
  if (ARRAY.test(text)) return "arrays";
  return WHOLE_LINE.test(text) || /^\s*[^\s[][^\n]*$/.test(text) ? "lines" : "arrays";
}

export function framerOf(layout: Layout): Framer {
  return layout === "lines" ? { layout, cut: cutLines } : new BracketFramer(layout);
}

function cutLines(chunk: Buffer): Cut {
  const at = chunk.lastIndexOf(LF) + 1;
  return { at, lines: countLines(chunk.subarray(0, at)) };
}

/** Four bytes at a time, since this runs on the main thread over every byte. */
export function countLines(bytes: Uint8Array): number {
  const view = viewOf(bytes);
  let count = 0;
  let at = 0;
  for (const last = bytes.length - 4; at <= last; at += 4) {
    const word = view.getInt32(at, true) ^ 0x0a0a0a0a;
    const zeros = ~(((word & 0x7f7f7f7f) + 0x7f7f7f7f) | word | 0x7f7f7f7f);
    count += Math.imul(zeros >>> 7, 0x01010101) >>> 24;
  }
  for (; at < bytes.length; at++) if (bytes[at] === LF) count++;
  return count;
}

const NOTABLE = new Uint8Array(256);
for (const byte of [LF, QUOTE, BACKSLASH]) NOTABLE[byte] = 3;
for (const byte of [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT]) NOTABLE[byte] = 1;

/** Most of an element: up to the next bracket or newline, or the quote of a string that holds an escape or is cut. */
function pastPlain(chunk: Buffer, from: number): number {
  const length = chunk.length;
  for (let at = from; at < length; at++) {
    if (NOTABLE[chunk[at]] === 0) continue;
    if (chunk[at] !== QUOTE) return at;
    const quote = at++;
    while (at < length && NOTABLE[chunk[at]] < 3) at++;
    if (at === length || chunk[at] !== QUOTE) return quote;
  }
  return length;
}

/**
 * Finds the elements of arrays, and objects that span lines, without judging them: the decoder does that.
 * Outside an array a brace in the first column starts a new record, so that a broken one ends there.
 */
class BracketFramer implements Framer {
  layout: Layout;
  /** Of the open record, from the last cut, or -1. */
  #start = -1;
  #startLine = 0;
  #line = 0;
  #depth = 0;
  /** 1 in a string, and 2 after a backslash in it. */
  #quoted = 0;
  /** The last two bytes outside strings that are not space. */
  #recent = 0;
  #firstColumn = false;
  #indented = false;

  constructor(layout: Layout) {
    this.layout = layout;
  }

  cut(chunk: Buffer, held: number): Cut {
    const frames: number[] = [];
    const length = chunk.length;
    let inArray = this.layout === "elements";
    let start = this.#start;
    let line = this.#line;
    let depth = this.#depth;
    let quoted = this.#quoted;
    let recent = this.#recent;
    let firstColumn = this.#firstColumn;
    for (let at = 0; at < length; at++) {
      let byte = chunk[at];
      if (quoted === 2) {
        quoted = 1;
        if (byte !== LF) continue;
      }
      if (quoted === 1) {
        while (byte !== QUOTE && byte !== BACKSLASH && byte !== LF && ++at < length) byte = chunk[at];
        if (at === length) break;
        quoted = byte === BACKSLASH ? 2 : byte === LF && inArray ? 1 : 0;
        if (byte !== LF) continue;
      }
      if (byte <= 0x20 && isSpace(byte)) {
        if (firstColumn && byte !== LF) this.#indented = true;
        firstColumn = byte === LF;
        if (byte !== LF) continue;
        line++;
        if (!inArray && start >= 0 && depth <= 0) {
          frames.push(start, held + at, this.#startLine);
          start = -1;
        }
        continue;
      }

      if (inArray) {
        if (depth <= 0 && (byte === COMMA || byte === CLOSE_ARRAY)) {
          if (start >= 0) frames.push(start, held + at, this.#startLine);
          start = -1;
          if (byte === CLOSE_ARRAY) {
            inArray = false;
            this.layout = "arrays";
          }
          continue;
        }
      } else if (start >= 0 && firstColumn && byte === OPEN_OBJECT && !this.#isListItem(recent)) {
        frames.push(start, held + at, this.#startLine);
        start = -1;
      }
      firstColumn = false;
      if (start < 0) {
        if (!inArray) {
          if (byte === 0xef || byte === 0xbb || byte === 0xbf) continue;
          inArray = byte === OPEN_ARRAY && this.layout === "arrays";
          this.layout = inArray ? "elements" : "objects";
          depth = 0;
          if (inArray) continue;
        }
        start = held + at;
        depth = 0;
        this.#startLine = line;
        this.#indented = false;
      }
      recent = ((recent & 0xff) << 8) | byte;
      if (byte === QUOTE) quoted = 1;
      else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) depth++;
      else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) depth--;
      if (inArray && depth > 0 && quoted === 0) at = pastPlain(chunk, at + 1) - 1;
    }

    const lines = start < 0 ? line : this.#startLine;
    this.#start = Math.min(start, 0);
    this.#startLine = 0;
    this.#line = line - lines;
    this.#depth = depth;
    this.#quoted = quoted;
    this.#recent = recent;
    this.#firstColumn = firstColumn;
    return { at: start < 0 ? length : Math.max(start - held, 0), lines, frames: new Uint32Array(frames) };
  }

  /** An object that was printed with no indent has the items of its lists in the first column too. */
  #isListItem(recent: number): boolean {
    return !this.#indented && ((recent & 0xff) === OPEN_ARRAY || recent === ((CLOSE_OBJECT << 8) | COMMA));
  }
}
