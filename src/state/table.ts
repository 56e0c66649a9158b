import { viewOf } from "../data/buffers.ts";
import { FLAGS, MOVED, NONE, SEED } from "./arena.ts";
import { CLOSE, DIRTY, Entries, EXPIRE, HOT, type Lane, NEWER, SPILLED, STORED, USED } from "./entries.ts";
import {
  DUE,
  EXPIRING,
  KEY,
  keyBytesOf,
  packedBytes,
  packedKeyAt,
  REMOVED,
  Records,
  TIMED,
  VALUE_BYTES,
} from "./records.ts";
import type { SpilledGroup } from "./spill.ts";
import { copyWords, Words } from "./words.ts";

export { CLOSE, EXPIRE, type Lane, NONE };

const scratchKey = new Words();

/**
 * The entries of one key group: each a key, a value of whole words and at most one timer. An entry is a number that
 * holds until the operator pauses or settles its state. `view` changes whenever an entry is added or grows.
 */
export class Table extends Entries {
  /** The packed size of all entries, in memory or not. */
  liveBytes = 0;
  /** Set once entries have been evicted. */
  spilled: SpilledGroup | undefined;
  #dirty: number[] = [];
  /** Changes that were evicted before their barrier. Undefined once they outweighed the whole group. */
  #changes: Records | undefined = new Records();
  #garbage = 0;
  #undo: ((view: DataView, entry: number) => void) | undefined;

  /** What the next delta takes for the changes that were evicted. */
  get evictedBytes(): number {
    return this.#changes?.length ?? (this.spilled ? this.liveBytes : 0);
  }

  /** The key's entry, or `NONE`. */
  find(key: Words): number {
    const entry = this.#locate(key, key.quickHash(SEED));
    return entry === NONE || this.view.getInt32(entry, true) & REMOVED ? NONE : entry;
  }

  /** The key's entry, ready to be changed. A new one has a value of `bytes` zeros, and no timer. */
  open(key: Words, bytes: number): number {
    const hash = key.quickHash(SEED);
    const entry = this.arena.find(key, hash);
    // Most often the key has been changed a moment ago, and nothing is left to note.
    const ready = entry !== NONE && (this.flags(entry) & HOT) === HOT && !(this.view.getInt32(entry, true) & REMOVED);
    return ready && !this.#undo ? entry : this.#open(key, hash, bytes);
  }

  #open(key: Words, hash: number, bytes: number): number {
    let entry = this.#locate(key, hash);
    if (entry === NONE) {
      entry = this.arena.add(key, hash, bytes);
      this.#garbage += this.arena.sizeOf(entry);
    }
    this.edit(entry);
    const head = this.view.getInt32(entry, true);
    if (!(head & REMOVED)) return entry;
    this.view.setInt32(entry, head & ~REMOVED, true);
    this.#garbage -= this.arena.sizeOf(entry);
    this.liveBytes += packedBytes(this.view, entry);
    return this.#resize(entry, bytes);
  }

  /** Sets the key's value, and keeps its timer. */
  put(key: Words, value: Words): number {
    const entry = this.#resize(this.open(key, 4 * value.length), 4 * value.length);
    value.store(this.view, this.valueAt(entry));
    return entry;
  }

  /** Comes before any write to the value of an entry that `find` gave. */
  edit(entry: number): void {
    const view = this.view;
    this.#undo?.(view, entry);
    const flags = view.getInt32(entry + FLAGS, true);
    if (!(flags & DIRTY)) this.#dirty.push(entry);
    view.setInt32(entry + FLAGS, flags | DIRTY | NEWER, true);
  }

  /** Changes the length of the value, adding zeros. Gives the entry's new number. */
  resize(entry: number, bytes: number): number {
    this.edit(entry);
    return this.#resize(entry, bytes);
  }

  remove(entry: number): void {
    this.edit(entry);
    const view = this.view;
    this.liveBytes -= packedBytes(view, entry);
    this.#garbage += this.arena.sizeOf(entry);
    view.setInt32(entry, (view.getInt32(entry, true) & ~(TIMED | EXPIRING)) | REMOVED, true);
    view.setInt32(entry + VALUE_BYTES, 0, true);
    view.setFloat64(entry + DUE, Infinity, true);
  }

  /** Whether the next delta holds the entry in any case. */
  isChanged(entry: number): boolean {
    return (this.flags(entry) & DIRTY) !== 0;
  }

  /** Replaces the entry's timer. */
  schedule(entry: number, lane: Lane, due: number): void {
    this.edit(entry);
    const view = this.view;
    const head = view.getInt32(entry, true);
    const bits = due === Infinity ? 0 : lane === EXPIRE ? TIMED | EXPIRING : TIMED;
    // A timer that is put off keeps its place in the heap until that place comes up.
    const queued = (head & (TIMED | EXPIRING)) === bits && this.dueOf(entry) <= due;
    this.liveBytes += packedKeyAt(bits) - packedKeyAt(head);
    view.setInt32(entry, (head & ~(TIMED | EXPIRING)) | bits, true);
    view.setFloat64(entry + DUE, due, true);
    if (!queued) this.enqueue(entry);
  }

  /** Shows `undo` each entry just before it changes. */
  watch(undo: ((view: DataView, entry: number) => void) | undefined): void {
    this.#undo = undo;
  }

  /** Makes a key's state that of a packed record. */
  apply(from: DataView, at: number): void {
    const head = from.getInt32(at, true);
    const key = scratchKey.cut().pushStored(from, at + packedKeyAt(head), head >>> 3);
    if (head & REMOVED) {
      const entry = this.find(key);
      if (entry !== NONE) this.remove(entry);
      return;
    }
    const bytes = from.getInt32(at + VALUE_BYTES, true);
    const entry = this.#resize(this.open(key, bytes), bytes);
    copyWords(from, at + packedKeyAt(head) + keyBytesOf(head), this.view, this.valueAt(entry), bytes);
    this.schedule(entry, head & EXPIRING ? EXPIRE : CLOSE, head & TIMED ? from.getFloat64(at + DUE, true) : Infinity);
  }

  /** Applies the stored records that start from `start` up to `stop`, and gives where they end. */
  restore(from: DataView, start: number, stop: number): number {
    const arena = this.arena;
    let at = start;
    if (arena.count === 0) {
      let [count, bytes] = [0, 0];
      for (; at < stop; at += packedBytes(from, at), count++)
        bytes += packedBytes(from, at) - packedKeyAt(from.getInt32(at, true));
      arena.reserve(count, bytes);
    }
    for (at = start; at < stop; at += packedBytes(from, at)) {
      const head = from.getInt32(at, true);
      const key = scratchKey.cut().pushStored(from, at + packedKeyAt(head), head >>> 3);
      const hash = key.quickHash(SEED);
      if (head & REMOVED || this.spilled || arena.find(key, hash) !== NONE) this.apply(from, at);
      else {
        this.#adopt(key, hash, from, at, STORED | NEWER);
        this.liveBytes += packedBytes(from, at);
      }
    }
    for (const entry of this.#dirty) this.setFlags(entry, (this.flags(entry) & ~DIRTY) | STORED);
    this.#dirty = [];
    this.#changes = new Records();
    return at;
  }

  /** Packs what changed since the last call. Undefined if only the whole group can tell. */
  takeChanges(): Uint8Array | undefined {
    const changes = this.#changes;
    const view = this.view;
    // A guess, since a pass to add up the sizes would miss the cache at every entry.
    changes?.reserve(
      Math.ceil((Math.min(this.liveBytes, this.arena.used) * this.#dirty.length) / (this.arena.count + 1)),
    );
    for (const entry of this.#dirty) {
      const flags = this.flags(entry);
      if (flags & MOVED) continue;
      const removed = view.getInt32(entry, true) & REMOVED;
      if (!removed || flags & STORED) changes?.add(view, entry);
      this.setFlags(entry, removed ? flags & ~(DIRTY | STORED) : (flags & ~DIRTY) | STORED);
    }
    this.#dirty = [];
    this.#changes ??= new Records();
    return changes?.take();
  }

  /** Packs every entry. */
  async packAll(): Promise<Uint8Array> {
    const records = new Records();
    records.reserve(this.liveBytes);
    this.arena.each((entry) => {
      if (!(this.view.getInt32(entry, true) & REMOVED)) records.add(this.view, entry);
    });
    await this.spilled?.each((key, hash, record) => {
      if (this.arena.find(key, hash) === NONE) records.addPacked(record);
    });
    return records.take();
  }

  /** Frees the space of removed entries, if there is enough of it to repay the copying. */
  tidy(): void {
    const timers = this.heaps[CLOSE].size + this.heaps[EXPIRE].size;
    if (this.#garbage > 4096 + this.arena.used / 2 || timers > 256 + 2 * this.arena.count) this.#compact(() => true);
  }

  /** Moves half of the bytes to the spill index: the oldest of those not used of late, then, if need be, any. */
  evict(spilled: SpilledGroup): void {
    this.spilled = spilled;
    let owed = this.arena.used / 2 - this.#garbage;
    let cold = 0;
    this.arena.each((entry) => {
      if (!(this.flags(entry) & USED || this.view.getInt32(entry, true) & REMOVED)) cold += this.arena.sizeOf(entry);
    });
    let owedByUsed = owed - cold;
    owed = Math.min(owed, cold);
    this.#compact((entry) => {
      const flags = this.flags(entry);
      this.setFlags(entry, flags & ~USED);
      if ((flags & USED ? owedByUsed : owed) <= 0) return true;
      if (flags & USED) owedByUsed -= this.arena.sizeOf(entry);
      else owed -= this.arena.sizeOf(entry);
      if (flags & DIRTY) this.#changes?.add(this.view, entry);
      spilled.put(this.view, entry, (flags & NEWER) !== 0);
      return false;
    });
  }

  #compact(keep: (entry: number) => boolean): void {
    const view = this.view;
    this.arena.compact((entry) => {
      if (!(view.getInt32(entry, true) & REMOVED)) return keep(entry);
      const flags = this.flags(entry);
      if (flags & DIRTY && flags & STORED) this.#changes?.add(view, entry);
      if (flags & SPILLED) this.spilled?.remove(view, entry);
      return false;
    });
    if (this.#changes && this.#changes.length > this.liveBytes) this.#changes = undefined;
    this.#garbage = 0;
    this.#dirty = [];
    for (const heap of this.heaps) heap.clear();
    this.arena.each((entry) => {
      if (this.flags(entry) & DIRTY) this.#dirty.push(entry);
      this.enqueue(entry);
    });
  }

  /** Finds an entry, also a removed one, and brings it in from the spill index if it is there. */
  #locate(key: Words, hash: number): number {
    const entry = this.arena.find(key, hash);
    if (entry === NONE) return this.spilled ? this.#load(key, hash, this.spilled.take(key, hash)) : NONE;
    this.setFlags(entry, this.flags(entry) | USED);
    return entry;
  }

  #load(key: Words, hash: number, record: Uint8Array | undefined): number {
    return record ? this.#adopt(key, hash, viewOf(record), 0, STORED | SPILLED) : NONE;
  }

  /** Adds a packed record whose key is not in memory. */
  #adopt(key: Words, hash: number, from: DataView, at: number, flags: number): number {
    const keyAt = packedKeyAt(from.getInt32(at, true));
    const bytes = from.getInt32(at + VALUE_BYTES, true);
    const entry = this.arena.add(key, hash, bytes);
    const view = this.view;
    copyWords(from, at, view, entry, keyAt);
    copyWords(from, at + keyAt + 4 * key.length, view, entry + KEY + 4 * key.length, bytes);
    this.setFlags(entry, flags);
    this.enqueue(entry);
    return entry;
  }

  #resize(old: number, bytes: number): number {
    let entry = old;
    const before = this.valueBytes(old);
    const room = this.arena.roomOf(old);
    if (bytes > room || room > 256 + 4 * bytes) {
      this.#garbage += this.arena.sizeOf(old);
      entry = this.arena.move(old, bytes + ((bytes >> 3) << 2));
      this.#dirty.push(entry);
      this.enqueue(entry);
    }
    const view = this.view;
    const at = this.valueAt(entry);
    for (let i = before; i < bytes; i += 4) view.setInt32(at + i, 0, true);
    view.setInt32(entry + VALUE_BYTES, bytes, true);
    this.liveBytes += bytes - before;
    return entry;
  }
}
