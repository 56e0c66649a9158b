import { NONE, type Table } from "./table.ts";
import { Words } from "./words.ts";

/*
 * Each item is an entry of its own, whose key starts with its collection's. So a change costs, in time and in a
 * checkpoint, what that item does, and a large collection can spill. Both classes are cursors, used again for each key.
 */

const BY_INDEX = 0;
const BY_KEY = 1;

export class StoredList {
  table!: Table;
  readonly #key = new Words();
  #prefix = 0;

  /** Turns to the list that `owner` has under the number `slot`. */
  seek(table: Table, owner: Words, slot: number): this {
    this.table = table;
    this.#prefix = this.#key.cut().pushWords(owner).push(slot).length;
    return this;
  }

  /** The list's own key, to which more may be pushed. */
  get key(): Words {
    return this.#key.cut(this.#prefix);
  }

  get size(): number {
    const entry = this.table.find(this.key);
    return entry === NONE ? 0 : this.table.view.getInt32(this.table.valueAt(entry), true);
  }

  /** The item's entry, or `NONE`. */
  at(index: number): number {
    return this.table.find(this.key.push(BY_INDEX).push(index));
  }

  set(index: number, value: Words): void {
    this.table.put(this.key.push(BY_INDEX).push(index), value);
  }

  /** Gives the item's index. */
  push(value: Words): number {
    const { table } = this;
    const at = table.valueAt(table.open(this.key, 4));
    const index = table.view.getInt32(at, true);
    table.view.setInt32(at, index + 1, true);
    this.set(index, value);
    return index;
  }

  /** Drops the items from `length` on. */
  cut(length: number): void {
    const { table, size } = this;
    if (size <= length) return;
    for (let index = length; index < size; index++) table.remove(this.at(index));
    const entry = table.open(this.key, 4);
    if (length === 0) table.remove(entry);
    else table.view.setInt32(table.valueAt(entry), length, true);
  }
}

/** A list of its keys, and for each an entry that holds its place in that list and then its value. */
export class StoredMap {
  readonly #keys = new StoredList();
  readonly #key = new Words();
  readonly #value = new Words();

  seek(table: Table, owner: Words, slot: number): this {
    this.#keys.seek(table, owner, slot);
    return this;
  }

  get size(): number {
    return this.#keys.size;
  }

  /** Where the key's value is in the table's view, or `NONE`. */
  find(key: Words): number {
    const entry = this.#keys.table.find(this.#name(key));
    return entry === NONE ? NONE : this.#keys.table.valueAt(entry) + 4;
  }

  /** The key at a place, until the next call. */
  keyAt(index: number): Words {
    const { table } = this.#keys;
    const entry = this.#keys.at(index);
    return this.#key.cut().pushStored(table.view, table.valueAt(entry), table.valueBytes(entry) >> 2);
  }

  /** Where the key at a place is in the table's view. */
  keyOffset(index: number): number {
    return this.#keys.table.valueAt(this.#keys.at(index));
  }

  /** With no value it serves as a set. */
  set(key: Words, value?: Words): void {
    const { table } = this.#keys;
    const at = this.find(key);
    if (at !== NONE && !value) return;
    this.#value.cut().push(at === NONE ? this.#keys.push(key) : table.view.getInt32(at - 4, true));
    table.put(this.#name(key), value ? this.#value.pushWords(value) : this.#value);
  }

  /** The last key takes the place of this one. */
  delete(key: Words): boolean {
    const { table } = this.#keys;
    const entry = table.find(this.#name(key));
    if (entry === NONE) return false;
    const index = table.view.getInt32(table.valueAt(entry), true);
    const last = this.size - 1;
    table.remove(entry);
    if (index < last) {
      const moved = this.keyAt(last);
      this.#keys.set(index, moved);
      const at = table.valueAt(table.open(this.#name(moved), 4));
      table.view.setInt32(at, index, true);
    }
    this.#keys.cut(last);
    return true;
  }

  clear(): void {
    const { table, size } = this.#keys;
    for (let index = 0; index < size; index++) table.remove(table.find(this.#name(this.keyAt(index))));
    this.#keys.cut(0);
  }

  #name(key: Words): Words {
    return this.#keys.key.push(BY_KEY).pushWords(key);
  }
}
