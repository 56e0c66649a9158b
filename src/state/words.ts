import { viewOf } from "../data/buffers.ts";

const scratch = new DataView(new ArrayBuffer(8));

/** A key or a value being put together, as 32-bit words, which hash and compare faster than bytes. Reused for each row. */
export class Words {
  items = new Int32Array(64);
  /** The same memory, to read as if it were stored. */
  view = viewOf(this.items);
  length = 0;

  #reserve(count: number): void {
    if (this.length + count > this.items.length) this.#grow(count);
  }

  #grow(count: number): void {
    const items = new Int32Array(2 * (this.length + count));
    items.set(this.items);
    this.items = items;
    this.view = viewOf(items);
  }

  /** Keeps the first `length` words. */
  cut(length = 0): this {
    this.length = length;
    return this;
  }

  push(word: number): this {
    this.#reserve(1);
    this.items[this.length++] = word;
    return this;
  }

  pushFloat(value: number): this {
    scratch.setFloat64(0, value, true);
    return this.push(scratch.getInt32(0, true)).push(scratch.getInt32(4, true));
  }

  /** Pushes the same for 0 and -0, and for every NaN. */
  pushCanonicalFloat(value: number): this {
    return Number.isNaN(value) ? this.push(0).push(0x7ff80000) : this.pushFloat(value === 0 ? 0 : value);
  }

  /** Pushes the length, then the bytes, padded with zeros. */
  pushBytes(bytes: Uint8Array, start: number, end: number): this {
    this.#reserve(2 + ((end - start) >> 2));
    const items = this.items;
    let length = this.length;
    items[length++] = end - start;
    let at = start;
    for (; at + 4 <= end; at += 4) {
      items[length++] = bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24);
    }
    if (at < end) {
      let word = 0;
      for (let shift = 0; at < end; shift += 8) word |= bytes[at++] << shift;
      items[length++] = word;
    }
    this.length = length;
    return this;
  }

  /** Pushes `count` stored words. */
  pushStored(view: DataView, at: number, count: number): this {
    this.#reserve(count);
    for (let i = 0; i < count; i++) this.items[this.length++] = view.getInt32(at + 4 * i, true);
    return this;
  }

  pushItems(from: Int32Array, start: number, end: number): this {
    this.#reserve(end - start);
    const { items } = this;
    let { length } = this;
    for (let at = start; at < end; at++) items[length++] = from[at];
    this.length = length;
    return this;
  }

  pushWords(other: Words): this {
    return this.pushItems(other.items, 0, other.length);
  }

  /** All that is stored is little-endian. */
  store(view: DataView, at: number): void {
    for (let i = 0; i < this.length; i++) view.setInt32(at + 4 * i, this.items[i], true);
  }

  /** For tables in memory. */
  quickHash(seed: number): number {
    const { items, length } = this;
    let hash = seed;
    for (let i = 0; i < length; i++) {
      hash = Math.imul(hash ^ items[i], 0x9e3779b1 | 0);
      hash ^= hash >>> 15;
    }
    hash = Math.imul(hash, 0x85ebca6b | 0);
    return hash ^ (hash >>> 16);
  }

  /** MurmurHash3, 32 bits. Key groups, and so stored state, depend on it. */
  hash(seed: number): number {
    const { items, length } = this;
    let hash = seed;
    for (let i = 0; i < length; i++) {
      const word = Math.imul(items[i], 0xcc9e2d51 | 0);
      hash ^= Math.imul((word << 15) | (word >>> 17), 0x1b873593);
      hash = (Math.imul((hash << 13) | (hash >>> 19), 5) + (0xe6546b64 | 0)) | 0;
    }
    hash ^= length << 2;
    hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b | 0);
    hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35 | 0);
    return hash ^ (hash >>> 16);
  }
}

/** Copies whole words, front to back, with none of the views that a native copy would need. */
export function copyWords(from: DataView, start: number, to: DataView, at: number, bytes: number): void {
  for (let i = 0; i < bytes; i += 4) to.setInt32(at + i, from.getInt32(start + i, true), true);
}
