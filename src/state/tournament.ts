/** Finds the least of some times again and again, while only that one changes. Of equal times the first wins. */
export class Tournament {
  readonly #times: Float64Array;
  /** Node n has the children 2n and 2n + 1, and holds the index that won among them. The leaves are the second half. */
  readonly #winners: number[];

  /** The number of times must be a power of two. */
  constructor(times: Float64Array) {
    const { length } = times;
    this.#times = times;
    this.#winners = new Array(2 * length).fill(0);
    for (let index = 0; index < length; index++) this.#winners[length + index] = index;
    for (let node = length - 1; node > 0; node--) this.#play(node);
  }

  get winner(): number {
    return this.#winners[1];
  }

  /** The time at `index` has changed. Gives the new winner. */
  replay(index: number): number {
    for (let node = (this.#times.length + index) >> 1; node > 0; node >>= 1) this.#play(node);
    return this.winner;
  }

  #play(node: number): void {
    const left = this.#winners[2 * node];
    const right = this.#winners[2 * node + 1];
    this.#winners[node] = this.#times[right] < this.#times[left] ? right : left;
  }
}
