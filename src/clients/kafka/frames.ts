const SIZE_BYTES = 4;
/** From this size on a response is read into a buffer that is used again. */
const LARGE = 64 * 1024;
/** The largest ordinary fetch, with room for its partitions' headers. */
const POOLED = 4.5 * 1024 * 1024;
const SPARES = 2;
const MAX_FRAME = 1024 * 1024 * 1024;
const TLS_ALERT = 0x15;

const spares: Buffer[] = [];

/** The peer's first bytes are no Kafka response. */
export class NotKafka extends Error {
  readonly tls: boolean;

  constructor(tls: boolean) {
    super("its answer is not in Kafka's protocol");
    this.tls = tls;
  }
}

/**
 * Has a socket read each response straight into one buffer. A stream would allocate every 64 KiB anew, and
 * collecting that garbage costs more than all else that the main thread does with the bytes.
 */
export class Frames {
  readonly #size = Buffer.alloc(SIZE_BYTES);
  readonly #deliver: (frame: Buffer) => void;
  #target: Buffer = this.#size;
  #pooled: Buffer | undefined;
  #filled = 0;

  /** A large frame is overwritten once `deliver` has returned. */
  constructor(deliver: (frame: Buffer) => void) {
    this.#deliver = deliver;
  }

  /** Where the next read goes. It never reaches into the next frame. */
  room(): Buffer {
    return this.#target.subarray(this.#filled);
  }

  advance(count: number): void {
    this.#filled += count;
    const full = this.#target;
    if (this.#filled < full.length) return;
    this.#filled = 0;
    if (full === this.#size) {
      const size = full.readInt32BE();
      const tls = full[0] === TLS_ALERT && full[1] === 3;
      if (tls || size < SIZE_BYTES || size > MAX_FRAME) throw new NotKafka(tls);
      this.#pooled = size >= LARGE && size <= POOLED ? (spares.pop() ?? Buffer.allocUnsafeSlow(POOLED)) : undefined;
      this.#target = this.#pooled?.subarray(0, size) ?? Buffer.allocUnsafe(size);
      return;
    }
    this.#target = this.#size;
    this.#deliver(full);
    if (this.#pooled && spares.length < SPARES) spares.push(this.#pooled);
    this.#pooled = undefined;
  }
}
