import { TimerHeap } from "../state/timer-heap.ts";
import type { Words } from "../state/words.ts";

/** In words. Past this, rows belong in the state, which can spill. */
const MOST = 1 << 22;

/* A row is its time, its size, whether the next row is of the same run, its key's length, its key and its value. */
const SIZE = 2;
const GOES_ON = 3;
const KEY_LENGTH = 4;
const HEAD = 5;

/**
 * Rows that wait for their time outside the state, each a key and a value. Most are due before the next barrier, and
 * so never pay for an entry, a timer and a place in a delta. They mostly come in runs of rising times, and the heap
 * holds only the first of each run.
 */
export class HeldRows {
  #items = new Int32Array(0);
  /** The same memory. Rows start at even words. */
  #times = new Float64Array(0);
  #used = 0;
  #live = 0;
  /** The newest row, while it can still be followed. */
  #last = -1;
  readonly #heap = new TimerHeap();

  /** When the first row is due. */
  get first(): number {
    return this.#heap.size > 0 ? this.#heap.firstTime : Infinity;
  }

  /** Says whether there was room. */
  add(due: number, key: Words, value: Words): boolean {
    const length = HEAD + key.length + value.length;
    const size = (length + 1) & ~1;
    if (this.#live + size > MOST) return false;
    if (this.#used + size > this.#items.length) this.#compact(size);
    const items = this.#items;
    const start = this.#used;
    if (this.#last >= 0 && this.#times[this.#last >> 1] <= due) items[this.#last + GOES_ON] = 1;
    else this.#heap.push(due, start);
    this.#times[start >> 1] = due;
    items[start + SIZE] = length;
    items[start + GOES_ON] = 0;
    items[start + KEY_LENGTH] = key.length;
    let at = start + HEAD;
    for (let i = 0; i < key.length; i++) items[at++] = key.items[i];
    for (let i = 0; i < value.length; i++) items[at++] = value.items[i];
    this.#last = start;
    this.#used += size;
    this.#live += size;
    return true;
  }

  /** Moves the first row into `key` and `value`. */
  take(key: Words, value: Words): void {
    const items = this.#items;
    const start = this.#heap.firstEntry;
    const middle = start + HEAD + items[start + KEY_LENGTH];
    const next = this.#after(start);
    key.cut().pushItems(items, start + HEAD, middle);
    value.cut().pushItems(items, middle, start + items[start + SIZE]);
    if (items[start + GOES_ON]) this.#heap.replaceFirst(this.#times[next >> 1], next);
    else this.#heap.pop();
    if (start === this.#last) this.#last = -1;
    this.#live -= next - start;
    if (this.#live === 0) this.#used = 0;
  }

  /** How many rows have this key. */
  count(key: Words): number {
    const items = this.#items;
    const words = key.items.subarray(0, key.length);
    let count = 0;
    for (const start of this.#heap.entries) {
      for (let at = start, end = this.#endOfRun(start); at < end; at = this.#after(at)) {
        if (items[at + KEY_LENGTH] === key.length && words.every((word, i) => items[at + HEAD + i] === word)) count++;
      }
    }
    return count;
  }

  #after(row: number): number {
    return row + ((this.#items[row + SIZE] + 1) & ~1);
  }

  #endOfRun(row: number): number {
    while (this.#items[row + GOES_ON]) row = this.#after(row);
    return this.#after(row);
  }

  /** Copies the live rows to an array with room for twice as many again. */
  #compact(more: number): void {
    const items = new Int32Array(Math.max(1024, 3 * (this.#live + more)));
    const { entries } = this.#heap;
    let used = 0;
    for (let i = 0; i < entries.length; i++) {
      const run = this.#items.subarray(entries[i], this.#endOfRun(entries[i]));
      items.set(run, used);
      entries[i] = used;
      used += run.length;
    }
    this.#items = items;
    this.#times = new Float64Array(items.buffer);
    this.#used = used;
    this.#last = -1;
  }
}
