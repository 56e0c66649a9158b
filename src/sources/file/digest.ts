import { crc32, crc32c } from "@node-rs/crc32";
import type { FilePosition } from "./position.ts";

/** The hash of this many bytes tells quickly that a file is not a known one. */
export const HEAD_BYTES = 1024;

/** Two CRCs with different polynomials: 64 bits that, unlike a cryptographic hash, can be continued from their value. */
export class Digest {
  bytes: number;
  head: string | undefined;
  readonly #sums: Buffer;

  constructor(from?: FilePosition) {
    this.bytes = from?.bytes ?? 0;
    this.head = from?.head;
    this.#sums = from ? Buffer.from(from.hash, "base64url") : Buffer.alloc(8);
  }

  get hash(): string {
    return this.#sums.toString("base64url");
  }

  /** Takes bytes that lie at `offset` in the file, less those that it has already. */
  take(bytes: Uint8Array, offset = this.bytes): this {
    if (this.bytes <= HEAD_BYTES && offset + bytes.length > HEAD_BYTES) {
      this.#add(bytes.subarray(this.bytes - offset, HEAD_BYTES - offset));
      this.head = this.hash;
    }
    this.#add(bytes.subarray(this.bytes - offset));
    return this;
  }

  #add(bytes: Uint8Array): void {
    if (bytes.length === 0) return;
    this.#sums.writeUInt32BE(crc32(bytes, this.#sums.readUInt32BE(0)), 0);
    this.#sums.writeUInt32BE(crc32c(bytes, this.#sums.readUInt32BE(4)), 4);
    this.bytes += bytes.length;
  }
}
