// Sums up rows in a way that does not depend on their order. TallySink.java does the same for Flink.

export function mix(hash, value) {
  const mixed = Math.imul(hash ^ value, 0x9e3779b1);
  return mixed ^ (mixed >>> 15);
}

/** Counts rows, and adds up their hashes. */
export class Tally {
  #rows = 0;
  #sum = 0;
  #latest = new Map();

  /** `keys` is given for rows that replace earlier ones. */
  add(hashes, keys) {
    if (keys) for (const [row, key] of keys.entries()) this.#latest.set(key, hashes[row]);
    else {
      let sum = this.#sum;
      for (let row = 0; row < hashes.length; row++) sum = (sum + hashes[row]) | 0;
      this.#sum = sum;
      this.#rows += hashes.length;
    }
  }

  toString() {
    const sum = [...this.#latest.values()].reduce((sum, hash) => (sum + hash) | 0, this.#sum);
    return `${this.#rows + this.#latest.size} rows, ${sum}`;
  }
}

/** The digest of rows of numbers and text, with every letter in it. */
export function digestOf(rows) {
  const add = (hash, value) => (typeof value === "string" ? Buffer.from(value).reduce(mix, hash) : mix(hash, value));
  const tally = new Tally();
  tally.add(rows.map((row) => row.reduce(add, 1)));
  return `${tally}`;
}
