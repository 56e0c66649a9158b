import { Arena, FLAGS, MOVED, NONE } from "./arena.ts";
import { DUE, EXPIRING, KEY, keyBytesOf, TIMED, VALUE_BYTES } from "./records.ts";
import { TimerHeap } from "./timer-heap.ts";
import type { Words } from "./words.ts";

/** Timers that have something to emit, and that fire when the input is drained. */
export const CLOSE = 0;
/** Timers that only clear up, and that wait for the real time. */
export const EXPIRE = 1;
export type Lane = typeof CLOSE | typeof EXPIRE;

/* The flags of an entry, besides MOVED. */
/** Changed since the last barrier, and listed. */
export const DIRTY = 2;
/** A delta may hold the key, so its removal has to be told. */
export const STORED = 4;
/** The spill index holds the key. */
export const SPILLED = 8;
/** Changed since it was read from the spill index. */
export const NEWER = 16;
/** Found again since the last eviction. */
export const USED = 32;
export const HOT = DIRTY | NEWER | USED;

/** The entries of a table that are in memory: where their parts lie, and the order of their timers. */
export class Entries {
  protected readonly arena = new Arena();
  protected readonly heaps = [new TimerHeap(), new TimerHeap()];
  /** For each lane, a time before which none of its timers is due. Shared with the other groups, at `#slot`. */
  readonly #earliest: readonly Float64Array[];
  readonly #slot: number;

  constructor(earliest: readonly Float64Array[], slot: number) {
    this.#earliest = earliest;
    this.#slot = slot;
  }

  get view(): DataView {
    return this.arena.view;
  }

  get memoryBytes(): number {
    return this.arena.bytes + this.heaps[CLOSE].bytes + this.heaps[EXPIRE].bytes;
  }

  keyAt(entry: number): number {
    return entry + KEY;
  }

  /** The value follows the key. */
  valueAt(entry: number): number {
    return entry + KEY + keyBytesOf(this.view.getInt32(entry, true));
  }

  valueBytes(entry: number): number {
    return this.view.getInt32(entry + VALUE_BYTES, true);
  }

  /** Fills `key` with the entry's. */
  keyOf(entry: number, key: Words): Words {
    return key.cut().pushStored(this.view, entry + KEY, this.view.getInt32(entry, true) >>> 3);
  }

  /** `Infinity` with no timer. */
  dueOf(entry: number): number {
    return this.view.getFloat64(entry + DUE, true);
  }

  /** The entry in memory whose timer is due first, or `NONE`. */
  firstDue(lane: Lane): number {
    const heap = this.heaps[lane];
    const view = this.view;
    const bits = lane === EXPIRE ? TIMED | EXPIRING : TIMED;
    while (heap.size > 0) {
      const entry = heap.firstEntry;
      const timed = (view.getInt32(entry, true) & (TIMED | EXPIRING)) === bits && !(this.flags(entry) & MOVED);
      if (timed && this.dueOf(entry) === heap.firstTime) return entry;
      heap.pop();
      if (timed) heap.push(this.dueOf(entry), entry);
    }
    return NONE;
  }

  protected enqueue(entry: number): void {
    const head = this.view.getInt32(entry, true);
    if (!(head & TIMED)) return;
    const lane = head & EXPIRING ? EXPIRE : CLOSE;
    const due = this.dueOf(entry);
    this.heaps[lane].push(due, entry);
    if (due < this.#earliest[lane][this.#slot]) this.#earliest[lane][this.#slot] = due;
  }

  protected flags(entry: number): number {
    return this.arena.view.getInt32(entry + FLAGS, true);
  }

  protected setFlags(entry: number, flags: number): void {
    this.arena.view.setInt32(entry + FLAGS, flags, true);
  }
}
