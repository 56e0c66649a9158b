import { allocate } from "../../data/buffers.ts";
import { writeText } from "../../data/writer.ts";
import { lengthAt, type Runs } from "./runs.ts";

const FIRST_BYTES = 64 * 1024;
/** What is held on to between batches, so that one huge record does not cost memory for good. */
const KEPT_BYTES = 8 * 1024 * 1024;
/** The length from which a native copy repays the view that it needs. */
const LONG_COPY = 256;

/** The most bytes that a length or count takes. */
export const VARINT_BYTES = 5;

/** The size of a zigzag varint. */
export function varintSize(value: number): number {
  if (value >= -64 && value < 64) return 1;
  let size = 2;
  for (let bound = 8192; value < -bound || value >= bound; bound *= 128) size++;
  return size;
}

/** Bytes in Kafka's record encoding, in a buffer that is used again. Whoever writes reserves first. */
export class Output {
  bytes = allocate(FIRST_BYTES);
  view = new DataView(this.bytes.buffer);
  at = 0;

  reserve(size: number): void {
    if (this.at + size > this.bytes.length) this.#resize(2 * this.at + size);
  }

  /** A zigzag varint, of any safe integer. */
  varint(value: number): void {
    const { bytes } = this;
    let raw = value < 0 ? -2 * value - 1 : 2 * value;
    for (; raw >= 0x80; raw = raw < 2 ** 30 ? raw >> 7 : Math.floor(raw / 128)) bytes[this.at++] = (raw & 0x7f) | 0x80;
    bytes[this.at++] = raw;
  }

  /** A length and that many bytes. It makes room for itself. */
  sized(bytes: Uint8Array | null): void {
    this.reserve(VARINT_BYTES + (bytes?.length ?? 0));
    this.varint(bytes?.length ?? -1);
    if (bytes) this.append(bytes);
  }

  /** As `sized`, for well-formed text. */
  text(text: string): void {
    const length = Buffer.byteLength(text);
    this.reserve(VARINT_BYTES + length);
    this.varint(length);
    this.at = writeText(text, this.bytes, this.at);
  }

  append(bytes: Uint8Array): void {
    this.bytes.set(bytes, this.at);
    this.at += bytes.length;
  }

  /** A row's run, after its length. */
  sizedRun(runs: Runs | undefined, row: number): void {
    const length = lengthAt(runs, row);
    this.varint(length);
    if (length > 0) this.run(runs as Runs, row);
  }

  run({ bytes, view, starts, ends }: Runs, row: number): void {
    const end = ends[row];
    let from = starts[row];
    let { at } = this;
    this.at = at + end - from;
    if (end - from >= LONG_COPY) {
      this.bytes.set(bytes.subarray(from, end), at);
      return;
    }
    const target = this.view;
    for (; from + 4 <= end; from += 4, at += 4) target.setInt32(at, view.getInt32(from, true), true);
    for (; from < end; from++, at++) this.bytes[at] = bytes[from];
  }

  /** Gives what was written, in a buffer of its own, and starts again. */
  take(): Uint8Array<ArrayBuffer> {
    const taken = allocate(this.at);
    taken.set(this.bytes.subarray(0, this.at));
    this.at = 0;
    if (this.bytes.length > KEPT_BYTES) this.#resize(FIRST_BYTES);
    return taken;
  }

  #resize(size: number): void {
    const bytes = allocate(size);
    bytes.set(this.bytes.subarray(0, this.at));
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer);
  }
}
