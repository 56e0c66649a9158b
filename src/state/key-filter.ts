/** A word of the filter takes this many keys, of four bits each. About one absent key in 150 then passes a layer. */
const KEYS_PER_WORD = 2;

function bitsOf(hash: number): number {
  const mixed = Math.imul(hash, 0x9e3779b1 | 0);
  return (1 << (mixed >>> 27)) | (1 << (mixed >>> 22)) | (1 << (mixed >>> 17)) | (1 << (mixed >>> 12));
}

/** A Bloom filter of hashes, which grows by layers. It spares most new keys a look at the disk. */
export class KeyFilter {
  readonly #layers: Int32Array[] = [];
  #room = 0;

  add(hash: number): void {
    if (this.mayHave(hash)) return;
    if (this.#room === 0) {
      this.#layers.unshift(new Int32Array(4 * (this.#layers[0]?.length ?? 1024)));
      this.#room = KEYS_PER_WORD * this.#layers[0].length;
    }
    this.#room--;
    const [layer] = this.#layers;
    layer[hash & (layer.length - 1)] |= bitsOf(hash);
  }

  mayHave(hash: number): boolean {
    const bits = bitsOf(hash);
    for (const layer of this.#layers) if ((layer[hash & (layer.length - 1)] & bits) === bits) return true;
    return false;
  }
}
