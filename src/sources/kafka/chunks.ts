/** Reads bytes that lie in many chunks as if they were one array. Quick while each read is near the one before. */
export class Chunks {
  readonly length: number;
  readonly #chunks: readonly Uint8Array[];
  #index = 0;
  /** Where chunk `#index` starts. */
  #base = 0;

  constructor(chunks: readonly Uint8Array[]) {
    this.#chunks = chunks;
    this.length = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
  }

  /** Fills `target` with the bytes from `start` on. */
  read(start: number, target: Uint8Array): Uint8Array {
    const chunks = this.#chunks;
    while (start < this.#base) this.#base -= chunks[--this.#index].length;
    for (let done = 0; done < target.length; ) {
      while (start + done >= this.#base + chunks[this.#index].length) this.#base += chunks[this.#index++].length;
      const chunk = chunks[this.#index];
      const from = start + done - this.#base;
      const count = Math.min(chunk.length - from, target.length - done);
      // A topic may have a batch, and so a header to read, for every record. A view for each would cost more.
      if (count <= 64) for (let i = 0; i < count; i++) target[done + i] = chunk[from + i];
      else target.set(chunk.subarray(from, from + count), done);
      done += count;
    }
    return target;
  }
}
