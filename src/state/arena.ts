import { randomInt } from "node:crypto";
import { allocate, discard } from "../data/buffers.ts";
import { DUE, KEY, keyBytesOf, REMOVED, VALUE_BYTES } from "./records.ts";
import { copyWords, type Words } from "./words.ts";

/* An entry is the offset of a record. Three words of bookkeeping, which are never stored, come before it. */
const HASH = -12;
const SIZE = -8;
export const FLAGS = -4;
const PREFIX = 12;

/** A flag: the entry outgrew its place and lives on elsewhere. */
export const MOVED = 1;

/** No entry has this offset. */
export const NONE = 0;

/** Unlike the hash of key groups it differs from run to run, so no fixed set of keys is slow. */
export const SEED = randomInt(2 ** 30);

export function hashOf(view: DataView, entry: number): number {
  return view.getInt32(entry + HASH, true);
}

const NO_BYTES = new DataView(new ArrayBuffer(0));
const NO_SLOTS = new Int32Array(2);

const slotsFor = (count: number) => 2 ** Math.ceil(Math.log2(4 * count));

/** Records end to end in one buffer, and an open-addressing index of them. Only `compact` frees space. */
export class Arena {
  view = NO_BYTES;
  /** The bytes in use, with those of removed and moved entries. */
  used = 0;
  /** The number of entries in the index. */
  count = 0;
  /** The length of `view`, whose own getter is a slow call. */
  #capacity = 0;
  /** Pairs of hash and entry. */
  #slots = NO_SLOTS;

  get bytes(): number {
    return this.used === 0 ? 0 : this.#capacity + 4 * this.#slots.length;
  }

  sizeOf(entry: number): number {
    return this.view.getInt32(entry + SIZE, true);
  }

  /** The bytes that the entry's value can grow to in place. */
  roomOf(entry: number): number {
    return this.sizeOf(entry) - PREFIX - KEY - keyBytesOf(this.view.getInt32(entry, true));
  }

  find(key: Words, hash: number): number {
    const slots = this.#slots;
    const view = this.view;
    const { items, length } = key;
    const mask = slots.length - 2;
    for (let slot = (hash << 1) & mask; ; slot = (slot + 2) & mask) {
      const entry = slots[slot + 1];
      if (entry === NONE) return NONE;
      if (slots[slot] !== hash || view.getInt32(entry, true) >>> 3 !== length) continue;
      let i = 0;
      while (i < length && view.getInt32(entry + KEY + 4 * i, true) === items[i]) i++;
      if (i === length) return entry;
    }
  }

  /** Adds a key that is not there, as a removed record with room for a value. */
  add(key: Words, hash: number, room: number): number {
    const entry = this.#allocate(PREFIX + KEY + 4 * key.length + room);
    const view = this.view;
    view.setInt32(entry + HASH, hash, true);
    view.setInt32(entry + FLAGS, 0, true);
    view.setInt32(entry, (key.length << 3) | REMOVED, true);
    view.setInt32(entry + VALUE_BYTES, 0, true);
    view.setFloat64(entry + DUE, Infinity, true);
    key.store(view, entry + KEY);
    if (4 * ++this.count > this.#slots.length) this.#growIndex(this.count);
    this.#index(hash, entry);
    return entry;
  }

  /** Makes room at once for this many more entries, whose keys and values have this many bytes. */
  reserve(count: number, bytes: number): void {
    const needed = this.used + count * (PREFIX + KEY) + bytes;
    if (needed > this.#capacity) this.#reallocate(needed + (this.used >> 1));
    if (4 * (this.count + count) > this.#slots.length) this.#growIndex(this.count + count);
  }

  /** Gives an entry more or less room, in a new place. */
  move(old: number, room: number): number {
    const size = this.sizeOf(old) - this.roomOf(old) + room;
    const entry = this.#allocate(size);
    const view = this.view;
    copyWords(view, old - PREFIX, view, entry - PREFIX, Math.min(size, this.sizeOf(old)));
    view.setInt32(entry + SIZE, size, true);
    view.setInt32(old + FLAGS, MOVED, true);
    const slots = this.#slots;
    const mask = slots.length - 2;
    let slot = (hashOf(view, old) << 1) & mask;
    while (slots[slot + 1] !== old) slot = (slot + 2) & mask;
    slots[slot + 1] = entry;
    return entry;
  }

  /** Visits the entries, oldest first. */
  each(visit: (entry: number) => void): void {
    for (let entry = PREFIX; entry < this.used; entry += this.sizeOf(entry)) {
      if (!(this.view.getInt32(entry + FLAGS, true) & MOVED)) visit(entry);
    }
  }

  /** Drops the entries that `keep` turns down. The others get new offsets. */
  compact(keep: (entry: number) => boolean): void {
    const view = this.view;
    const end = this.used;
    this.used = 0;
    this.count = 0;
    for (let entry = PREFIX, size = 0; entry < end; entry += size) {
      size = this.sizeOf(entry);
      if (view.getInt32(entry + FLAGS, true) & MOVED || !keep(entry)) continue;
      if (entry - PREFIX > this.used) copyWords(view, entry - PREFIX, view, this.used, size);
      this.used += size;
      this.count++;
    }
    this.#reallocate(this.used + (this.used >> 2));
    this.#slots = this.count === 0 ? NO_SLOTS : new Int32Array(slotsFor(this.count));
    this.each((entry) => this.#index(hashOf(this.view, entry), entry));
  }

  #allocate(size: number): number {
    if (this.used + size > this.#capacity) this.#reallocate(this.used + (this.used >> 1) + size + 256);
    const entry = this.used + PREFIX;
    this.used += size;
    this.view.setInt32(entry + SIZE, size, true);
    return entry;
  }

  #reallocate(capacity: number): void {
    const old = this.view;
    const bytes = allocate(capacity);
    bytes.set(new Uint8Array(old.buffer, 0, this.used));
    this.view = new DataView(bytes.buffer);
    this.#capacity = capacity;
    discard(old);
  }

  #growIndex(count: number): void {
    const old = this.#slots;
    this.#slots = new Int32Array(Math.max(64, slotsFor(count)));
    for (let slot = 0; slot < old.length; slot += 2) if (old[slot + 1] !== NONE) this.#index(old[slot], old[slot + 1]);
  }

  #index(hash: number, entry: number): void {
    const slots = this.#slots;
    const mask = slots.length - 2;
    let slot = (hash << 1) & mask;
    while (slots[slot + 1] !== NONE) slot = (slot + 2) & mask;
    slots[slot] = hash;
    slots[slot + 1] = entry;
  }
}
