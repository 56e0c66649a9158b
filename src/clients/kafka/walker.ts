import { batchSize, HEADER, Malformed } from "./batch.ts";

const ABORT_MARKER = 0;

/**
 * Steps through the records of one batch, in place. After `next`, the fields describe one record. A length
 * of -1 stands for null.
 */
export class RecordWalker {
  bytes: Uint8Array = new Uint8Array(0);
  at = 0;
  end = 0;
  timestampDelta = 0;
  offsetDelta = 0;
  keyStart = 0;
  keyLength = 0;
  valueStart = 0;
  valueLength = 0;
  /** Where the record's count of headers lies. */
  headersStart = 0;

  reset(bytes: Uint8Array, start: number, end: number): void {
    this.bytes = bytes;
    this.at = start;
    this.end = end;
  }

  next(): void {
    const length = this.varint();
    const recordEnd = this.at + length;
    this.at++; // The attributes, which are unused.
    this.timestampDelta = this.varint();
    this.offsetDelta = this.varint();
    this.keyLength = this.run();
    this.keyStart = this.at - Math.max(this.keyLength, 0);
    this.valueLength = this.run();
    this.valueStart = this.at - Math.max(this.valueLength, 0);
    this.headersStart = this.at;
    let headers = this.varint();
    for (; headers > 0; headers--) {
      if (this.run() < 0) throw new Malformed("a header has no name");
      this.run();
    }
    if (headers < 0 || this.at !== recordEnd || recordEnd > this.end) {
      throw new Malformed("a record's length does not match its content");
    }
  }

  /** Steps over a length and that many bytes, and gives the length. */
  run(): number {
    const length = this.varint();
    if (length < -1 || length > this.end - this.at) throw new Malformed("a record reaches past its batch");
    if (length > 0) this.at += length;
    return length;
  }

  /** A zigzag varint. Nearly all take one or two bytes. */
  varint(): number {
    const { bytes, at } = this;
    let raw = bytes[at];
    if (raw < 0x80) this.at = at + 1;
    else if (bytes[at + 1] < 0x80) {
      raw = (raw & 0x7f) | (bytes[at + 1] << 7);
      this.at = at + 2;
    } else return this.#longVarint();
    return (raw >>> 1) ^ -(raw & 1);
  }

  #longVarint(): number {
    const { bytes } = this;
    const first = bytes[this.at++];
    let magnitude = (first & 0x7f) >>> 1;
    for (let scale = 64; this.at < this.end && scale <= 2 ** 62; scale *= 128) {
      const byte = bytes[this.at++];
      magnitude += (byte & 0x7f) * scale;
      if (byte < 0x80) return first & 1 ? -magnitude - 1 : magnitude;
    }
    throw new Malformed("a number in a record has no end");
  }
}

/** Whether the control batch that starts here aborts its transaction. */
export function isAbort(bytes: Uint8Array, view: DataView, at: number): boolean {
  const walker = new RecordWalker();
  walker.reset(bytes, at + HEADER.size, at + batchSize(view, at));
  walker.next();
  if (walker.keyLength < 4) throw new Malformed("a transaction marker has no type");
  return view.getInt16(walker.keyStart + 2) === ABORT_MARKER;
}
