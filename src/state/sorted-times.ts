import { NONE, type Table } from "./table.ts";
import type { Words } from "./words.ts";

/** The value starts with the number of times that were dropped from the front and still take up room. */
const FIRST = 4;

/** A set of times in order, in one entry, which exists only while there are any. It is a cursor, used again for each key. */
export class SortedTimes {
  #table!: Table;
  #key!: Words;
  #entry = NONE;

  /** `key` must stay as it is while the set is in use. */
  seek(table: Table, key: Words): this {
    this.#table = table;
    this.#key = key;
    this.#entry = table.find(key);
    return this;
  }

  get size(): number {
    if (this.#entry === NONE) return 0;
    return (this.#table.valueAt(this.#entry) + this.#table.valueBytes(this.#entry) - this.#offset(0)) >> 3;
  }

  /** `Infinity` past the last. */
  at(index: number): number {
    return index < this.size ? this.#table.view.getFloat64(this.#offset(index), true) : Infinity;
  }

  /** How many of the times are `time` or earlier. */
  countUpTo(time: number): number {
    if (this.#entry === NONE) return 0;
    const { view } = this.#table;
    const first = this.#offset(0);
    let low = 0;
    for (let high = this.size; low < high; ) {
      const middle = (low + high) >> 1;
      if (view.getFloat64(first + 8 * middle, true) <= time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  has(time: number): boolean {
    const count = this.countUpTo(time);
    return count > 0 && this.at(count - 1) === time;
  }

  add(time: number): void {
    if (this.has(time)) return;
    const table = this.#table;
    const index = this.countUpTo(time);
    if (this.#entry === NONE) this.#entry = table.open(this.#key, FIRST + 8);
    else this.#entry = table.resize(this.#entry, table.valueBytes(this.#entry) + 8);
    this.#shift(index + 1, index, this.size - 1);
    table.view.setFloat64(this.#offset(index), time, true);
  }

  delete(time: number): void {
    if (!this.has(time)) return;
    const table = this.#table;
    const index = this.countUpTo(time) - 1;
    const size = this.size - 1;
    if (size === 0) {
      this.clear();
      return;
    }
    table.edit(this.#entry);
    this.#shift(1, 0, index);
    const at = table.valueAt(this.#entry);
    const dropped = table.view.getInt32(at, true) + 1;
    table.view.setInt32(at, dropped < size ? dropped : 0, true);
    if (dropped < size) return;
    this.#shift(0, dropped, dropped + size);
    this.#entry = table.resize(this.#entry, FIRST + 8 * size);
  }

  clear(): void {
    if (this.#entry !== NONE) this.#table.remove(this.#entry);
    this.#entry = NONE;
  }

  #offset(index: number): number {
    const at = this.#table.valueAt(this.#entry);
    return at + FIRST + 8 * (this.#table.view.getInt32(at, true) + index);
  }

  #shift(to: number, start: number, end: number): void {
    if (start === end) return;
    new Uint8Array(this.#table.view.buffer).copyWithin(this.#offset(to), this.#offset(start), this.#offset(end));
  }
}
