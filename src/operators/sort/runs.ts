import { viewOf } from "../../data/buffers.ts";
import type { KeyedState } from "../../state/keyed-state.ts";
import { NONE } from "../../state/table.ts";
import { Words } from "../../state/words.ts";
import { compareRecords } from "./key.ts";

/*
 * Sorted runs lie in the state in blocks, under their run's and their own number, and so spill and are checkpointed like
 * any other state. Under a run's number alone is how far it has been merged, and under no number the count of runs and
 * the watermark that rows have been given up to.
 */

/** A merge holds one block of each run in memory. */
const BLOCK_WORDS = 2048;

/** A run's next record, while it is merged. */
export interface Head {
  readonly run: number;
  block: number;
  at: number;
  words: Int32Array;
  view: DataView;
}

const before = (a: Head, b: Head) => (compareRecords(a.words, a.at, b.words, b.at) || a.run - b.run) < 0;

export class Runs {
  readonly #state: KeyedState;
  readonly #key = new Words();
  readonly #value = new Words();
  #count: number;
  #watermark: number;
  /** A binary heap. Undefined until a merge needs it. */
  #heads: Head[] | undefined;
  readonly #moved = new Set<Head>();

  constructor(state: KeyedState) {
    this.#state = state;
    const stored = this.#read();
    this.#count = stored?.[0] ?? 0;
    this.#watermark = stored ? viewOf(stored).getFloat64(4, true) : -Infinity;
  }

  get watermark(): number {
    return this.#watermark;
  }

  /** Stores the records that start at these places, in that order. */
  add(words: Int32Array, starts: Iterable<number>): void {
    const run = this.#count;
    const view = viewOf(words);
    let block = 0;
    this.#value.cut();
    for (const start of starts) {
      this.#value.pushStored(view, 4 * start, words[start]);
      if (this.#value.length >= BLOCK_WORDS) this.#write(run, block++);
    }
    if (this.#value.length > 0) this.#write(run, block);
    this.#heads = undefined;
    this.#note(run + 1, this.#watermark);
  }

  /** Shows `take` the records in order until it says no more. Tells whether any are left. */
  merge(take: (head: Head) => boolean): boolean {
    this.#heads ??= this.#open();
    const heads = this.#heads;
    for (let room = true; room && heads.length > 0; ) {
      const [head] = heads;
      room = take(head);
      this.#moved.add(head);
      head.at += head.words[head.at];
      if (head.at === head.words.length && !this.#turn(head)) {
        heads[0] = heads[heads.length - 1];
        heads.pop();
      }
      this.#sink(heads);
    }
    for (const { run, block, at } of this.#moved) {
      this.#value.cut().push(block).push(at);
      this.#write(run);
    }
    this.#moved.clear();
    return heads.length > 0;
  }

  /** All runs have been merged. */
  finish(watermark: number): void {
    if (this.#count > 0 || watermark > this.#watermark) this.#note(0, Math.max(watermark, this.#watermark));
  }

  #open(): Head[] {
    const heads: Head[] = [];
    for (let run = 0; run < this.#count; run++) {
      const [block = 0, at = 0] = this.#read(run) ?? [];
      const words = this.#read(run, block);
      if (words) heads.push({ run, block, at, words, view: viewOf(words) });
    }
    return heads.sort((a, b) => (before(a, b) ? -1 : 1));
  }

  /** Moves on to the run's next block, if it has one. */
  #turn(head: Head): boolean {
    this.#remove(head.run, head.block++);
    const words = this.#read(head.run, head.block);
    if (words) Object.assign(head, { at: 0, words, view: viewOf(words) });
    else {
      this.#remove(head.run);
      this.#moved.delete(head);
    }
    return words !== undefined;
  }

  #sink(heads: Head[]): void {
    for (let at = 0, child = 1; child < heads.length; at = child, child = 2 * at + 1) {
      if (child + 1 < heads.length && before(heads[child + 1], heads[child])) child++;
      const head = heads[at];
      if (!before(heads[child], head)) return;
      heads[at] = heads[child];
      heads[child] = head;
    }
  }

  #note(count: number, watermark: number): void {
    this.#count = count;
    this.#watermark = watermark;
    this.#value.cut().push(count).pushFloat(watermark);
    this.#write();
  }

  #table(numbers: readonly number[]) {
    this.#key.cut();
    for (const number of numbers) this.#key.push(number);
    return this.#state.tableOf(this.#key);
  }

  #read(...numbers: number[]): Int32Array | undefined {
    const table = this.#table(numbers);
    const entry = table.find(this.#key);
    if (entry === NONE) return undefined;
    const start = table.view.byteOffset + table.valueAt(entry);
    return new Int32Array(table.view.buffer.slice(start, start + table.valueBytes(entry)));
  }

  #write(...numbers: number[]): void {
    this.#table(numbers).put(this.#key, this.#value);
    this.#value.cut();
  }

  #remove(...numbers: number[]): void {
    const table = this.#table(numbers);
    const entry = table.find(this.#key);
    if (entry !== NONE) table.remove(entry);
  }
}
