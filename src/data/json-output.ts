import { allocate } from "./buffers.ts";
import { dateText } from "./calendar.ts";
import { OnceflowError } from "./errors.ts";
import { plainBytes } from "./read/syntax.ts";

const FIRST_BYTES = 64 * 1024;
/** What is held on to between batches, so that one huge record does not cost memory for good. */
const KEPT_BYTES = 8 * 1024 * 1024;
const MOST_BYTES = 2 ** 31 - 1;
/** What may be written after any `reserve` without asking: a number, a time, and the punctuation around it. */
const SLACK = 64;
/** The length from which a native copy repays the view that it needs. */
const LONG_COPY = 128;

const ESCAPES = Array.from({ length: 0x80 }, (_, byte) => JSON.stringify(String.fromCharCode(byte)).slice(1, -1));
const POWERS = Int32Array.from({ length: 10 }, (_, power) => 10 ** power);

/** JSON text being written. Only methods that take a run of bytes make room for themselves. */
export class JsonOutput {
  bytes = Buffer.allocUnsafeSlow(FIRST_BYTES);
  view = new DataView(this.bytes.buffer);
  at = 0;
  #room = FIRST_BYTES - SLACK;

  reserve(size: number): void {
    if (this.at + size > this.#room) this.#resize(this.at + size + SLACK);
  }

  #resize(least: number): void {
    if (least > MOST_BYTES) throw new OnceflowError("fatal", "BATCH_TOO_LARGE", "A batch is over 2 GiB as JSON.");
    const bytes = Buffer.allocUnsafeSlow(Math.min(2 * least, MOST_BYTES));
    this.bytes.copy(bytes, 0, 0, this.at);
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer);
    this.#room = bytes.length - SLACK;
  }

  #restart(): void {
    this.at = 0;
    if (this.#room > KEPT_BYTES) this.#resize(FIRST_BYTES);
  }

  /** Gives what was written, and starts again. */
  takeText(): string {
    const text = this.bytes.toString("utf8", 0, this.at);
    this.#restart();
    return text;
  }

  /** As `takeText`, in a buffer of its own. */
  takeBytes(): Uint8Array<ArrayBuffer> {
    const bytes = allocate(this.at);
    this.bytes.copy(bytes, 0, 0, this.at);
    this.#restart();
    return bytes;
  }

  byte(byte: number): void {
    this.bytes[this.at++] = byte;
  }

  ascii(text: string): void {
    const { bytes, at } = this;
    for (let i = 0; i < text.length; i++) bytes[at + i] = text.charCodeAt(i);
    this.at = at + text.length;
  }

  run(from: DataView, start: number, end: number): void {
    this.reserve(end - start);
    const { view } = this;
    const shift = this.at - start;
    this.at = shift + end;
    if (end - start >= LONG_COPY) {
      this.bytes.set(new Uint8Array(from.buffer, from.byteOffset + start, end - start), shift + start);
      return;
    }
    for (; start + 4 <= end; start += 4) view.setInt32(shift + start, from.getInt32(start, true), true);
    for (; start < end; start++) view.setUint8(shift + start, from.getUint8(start));
  }

  /** Valid UTF-8 as a string, with the escapes of `JSON.stringify`. */
  quoted(from: DataView, start: number, end: number): void {
    this.reserve(end - start);
    this.byte(0x22);
    while (start < end) {
      const word = start + 4 <= end ? from.getInt32(start, true) : 0;
      if (plainBytes(word) === 4) {
        this.view.setInt32(this.at, word, true);
        this.at += 4;
        start += 4;
        continue;
      }
      const byte = from.getUint8(start++);
      if (byte >= 0x20 && byte !== 0x22 && byte !== 0x5c) this.byte(byte);
      else {
        this.ascii(ESCAPES[byte]);
        this.reserve(end - start);
      }
    }
    this.byte(0x22);
  }

  /** The last `count` digits of a number from 0 up to 2^31. */
  digits(value: number, count: number): void {
    const { bytes, at } = this;
    for (let out = at + count - 1; out >= at; out--) {
      const rest = (value / 10) | 0;
      bytes[out] = 0x30 + value - Math.imul(rest, 10);
      value = rest;
    }
    this.at = at + count;
  }

  /** A safe integer. */
  integer(value: number): void {
    if (value < 0) this.byte(0x2d);
    const size = Math.abs(value);
    const upper = size < 1e9 ? size | 0 : Math.floor(size / 1e9) | 0;
    const estimate = Math.imul(32 - Math.clz32(upper), 1233) >> 12;
    this.digits(upper, Math.max(1, estimate + (upper >= POWERS[estimate] ? 1 : 0)));
    if (size >= 1e9) this.digits((size - upper * 1e9) | 0, 9);
  }

  /** `HH:MM:SS`, and as many digits of a fraction as it has. */
  clock(micros: number): void {
    const seconds = (micros / 1e6) | 0;
    const minutes = (seconds / 60) | 0;
    this.digits((minutes / 60) | 0, 2);
    this.byte(0x3a);
    this.digits(minutes % 60, 2);
    this.byte(0x3a);
    this.digits(seconds % 60, 2);
    const fraction = (micros - seconds * 1e6) | 0;
    if (fraction === 0) return;
    this.byte(0x2e);
    this.digits(fraction, 6);
    while (this.bytes[this.at - 1] === 0x30) this.at--;
  }

  /** Microseconds since 1970, as a safe integer. */
  moment(micros: number): void {
    const day = Math.floor(micros / 864e8);
    this.ascii(dateText(day | 0));
    this.byte(0x54);
    this.clock(micros - day * 864e8);
  }
}
