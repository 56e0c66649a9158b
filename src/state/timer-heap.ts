const NO_TIMES = new Float64Array(0);
const NO_ENTRIES = new Int32Array(0);

/** A binary heap of entries, earliest first. Equal times, as a window's keys have, cost no sifting. */
export class TimerHeap {
  #times = NO_TIMES;
  #entries = NO_ENTRIES;
  size = 0;

  get bytes(): number {
    return 12 * this.#times.length;
  }

  get firstTime(): number {
    return this.#times[0];
  }

  get firstEntry(): number {
    return this.#entries[0];
  }

  /** In no order. They may be changed in place. */
  get entries(): Int32Array {
    return this.#entries.subarray(0, this.size);
  }

  push(time: number, entry: number): void {
    if (this.size === this.#times.length) this.#grow();
    const times = this.#times;
    const entries = this.#entries;
    let at = this.size++;
    while (at > 0 && times[(at - 1) >> 1] > time) {
      const parent = (at - 1) >> 1;
      times[at] = times[parent];
      entries[at] = entries[parent];
      at = parent;
    }
    times[at] = time;
    entries[at] = entry;
  }

  pop(): void {
    const last = --this.size;
    this.replaceFirst(this.#times[last], this.#entries[last]);
  }

  replaceFirst(time: number, entry: number): void {
    const times = this.#times;
    const entries = this.#entries;
    const { size } = this;
    let at = 0;
    for (let child = 1; child < size; child = 2 * at + 1) {
      if (child + 1 < size && times[child + 1] < times[child]) child++;
      if (times[child] >= time) break;
      times[at] = times[child];
      entries[at] = entries[child];
      at = child;
    }
    times[at] = time;
    entries[at] = entry;
  }

  clear(): void {
    this.#times = NO_TIMES;
    this.#entries = NO_ENTRIES;
    this.size = 0;
  }

  #grow(): void {
    const times = new Float64Array(16 + this.size + (this.size >> 1));
    const entries = new Int32Array(times.length);
    times.set(this.#times);
    entries.set(this.#entries);
    this.#times = times;
    this.#entries = entries;
  }
}
