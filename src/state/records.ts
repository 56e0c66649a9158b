import { discard } from "../data/buffers.ts";
import { copyWords } from "./words.ts";

/*
 * A record is one key's state, the same in memory, in a delta and in the spill index. It is little-endian:
 *
 *   int32    the key's length in words, shifted left by 3, and the three bits below
 *   int32    the value's length in bytes, a multiple of 4
 *   float64  when its timer is due (in a delta, only if TIMED)
 *   the key, then the value
 */
export const REMOVED = 1;
export const TIMED = 2;
/** The timer only clears up, so the end of the input does not fire it. */
export const EXPIRING = 4;

export const VALUE_BYTES = 4;
export const DUE = 8;
export const KEY = 16;

export function keyBytesOf(head: number): number {
  return (head >>> 3) << 2;
}

/** Where the key of a packed record starts. */
export function packedKeyAt(head: number): number {
  return head & TIMED ? KEY : DUE;
}

/** The size of a record once packed. */
export function packedBytes(view: DataView, at: number): number {
  const head = view.getInt32(at, true);
  return packedKeyAt(head) + keyBytesOf(head) + view.getInt32(at + VALUE_BYTES, true);
}

const EMPTY = new DataView(new ArrayBuffer(0));

/** Packed records, one after another. Of two with the same key, the later holds. */
export class Records {
  view = EMPTY;
  length = 0;
  #room = 0;

  get bytes(): Uint8Array {
    return new Uint8Array(this.view.buffer, 0, this.length);
  }

  reserve(bytes: number): void {
    if (this.length + bytes <= this.#room) return;
    const grown = new Uint8Array(this.length + bytes + (this.length >> 1));
    grown.set(this.bytes);
    discard(this.view);
    this.view = new DataView(grown.buffer);
    this.#room = grown.length;
  }

  /** Packs a record that is in memory. */
  add(from: DataView, at: number): void {
    const size = packedBytes(from, at);
    this.reserve(size);
    const keyAt = packedKeyAt(from.getInt32(at, true));
    copyWords(from, at, this.view, this.length, keyAt);
    copyWords(from, at + KEY, this.view, this.length + keyAt, size - keyAt);
    this.length += size;
  }

  addPacked(record: Uint8Array): void {
    this.reserve(record.length);
    new Uint8Array(this.view.buffer).set(record, this.length);
    this.length += record.length;
  }

  /** Gives the bytes away and starts again. */
  take(): Uint8Array {
    const bytes = this.bytes;
    this.view = EMPTY;
    this.length = this.#room = 0;
    return bytes;
  }
}
