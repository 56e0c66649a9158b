import { TimerHeap } from "../state/timer-heap.ts";
import type { Words } from "../state/words.ts";

/** In words. Past this, rows belong in the state, which can spill. */
const MOST = 1 << 22;
const HEAD = 2;

/**
 * Rows that wait for their time outside the state, each a key and a value. Most are due before the next barrier, and
 * so never pay for an entry, a timer and a place in a delta.
 */
export class HeldRows {
  #items = new Int32Array(0);
  #used = 0;
  #live = 0;
  readonly #heap = new TimerHeap();

  /** When the first row is due. */
  get first(): number {
    return this.#heap.size > 0 ? this.#heap.firstTime : Infinity;
  }

  /** Says whether there was room. */
  add(due: number, key: Words, value: Words): boolean {
    const size = HEAD + key.length + value.length;
    if (this.#live + size > MOST) return false;
    if (this.#used + size > this.#items.length) this.#compact(size);
    const items = this.#items;
    let at = this.#used;
    this.#heap.push(due, at);
    items[at++] = key.length;
    items[at++] = value.length;
    for (let i = 0; i < key.length; i++) items[at++] = key.items[i];
    for (let i = 0; i < value.length; i++) items[at++] = value.items[i];
    this.#used = at;
    this.#live += size;
    return true;
  }

  /** Moves the first row into `key` and `value`. */
  take(key: Words, value: Words): void {
    const items = this.#items;
    const start = this.#heap.firstEntry;
    const [middle, end] = [start + HEAD + items[start], start + HEAD + items[start] + items[start + 1]];
    this.#heap.pop();
    key.cut();
    value.cut();
    for (let at = start + HEAD; at < middle; at++) key.push(items[at]);
    for (let at = middle; at < end; at++) value.push(items[at]);
    this.#live -= end - start;
    if (this.#live === 0) this.#used = 0;
  }

  /** How many rows have this key. */
  count(key: Words): number {
    const items = this.#items;
    const words = key.items.subarray(0, key.length);
    const has = (at: number) => items[at] === key.length && words.every((word, i) => items[at + HEAD + i] === word);
    return this.#heap.entries.filter(has).length;
  }

  /** Copies the live rows to an array with room for twice as many again. */
  #compact(more: number): void {
    const old = this.#items;
    const items = new Int32Array(Math.max(1024, 3 * (this.#live + more)));
    const { entries } = this.#heap;
    let used = 0;
    for (let i = 0; i < entries.length; i++) {
      const start = entries[i];
      const end = start + HEAD + old[start] + old[start + 1];
      entries[i] = used;
      for (let at = start; at < end; at++) items[used++] = old[at];
    }
    this.#items = items;
    this.#used = used;
  }
}
