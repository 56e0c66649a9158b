import type { ValueOptions } from "../types.ts";
import { type ColumnWriter, roomFor, writeText } from "../writer.ts";
import { type Zone, zoneOf } from "./zone.ts";

/** Reads the JSON value at `at` into a row, and gives its end, or -1 after `Input.fail`. It never meets `null`. */
export type Reader = (input: Input, at: number, writer: ColumnWriter, row: number) => number;

/** Lets readers look a few words past the end. */
const PADDING = 32;
const KEPT_BYTES = 8 * 1024 * 1024;
/** An input keeps a buffer up to this size for itself. */
const OWN_BYTES = 64 * 1024;

/** Decoders take turns, so those of a hundred topics can pass one large buffer around. */
let spare: Uint8Array<ArrayBuffer> | undefined;

/**
 * JSON text being read. It is a private copy, so that a zero byte can be put after the value at hand.
 * No JSON token holds one, so every reader stops there without checking for the end.
 */
export class Input {
  readonly options: ValueOptions;
  readonly zone: Zone | undefined;
  /** The microseconds in `options.epochUnit`, or 0 if it has less than one or is not given. */
  readonly unitMicros: number;
  bytes = new Uint8Array(PADDING);
  view = new DataView(this.bytes.buffer);
  /** The objects and arrays that are open around the value at hand. */
  depth = 0;
  /** Set on passing an escaped NUL character. */
  sawNul = false;
  #buffer = Buffer.from(this.bytes.buffer);
  #fault = "";
  #path = "";

  constructor(options: ValueOptions) {
    this.options = options;
    this.zone = options.timeZone === undefined ? undefined : zoneOf(options.timeZone);
    this.unitMicros = { s: 1e6, ms: 1e3, us: 1, ns: 0 }[options.epochUnit ?? "ns"];
  }

  /** Makes room for text of this size. What was there may be lost. */
  reserve(size: number): void {
    if (size + PADDING <= this.bytes.length) return;
    if (size > OWN_BYTES && spare && size + PADDING <= spare.length) {
      this.#use(spare.fill(0, 0, PADDING));
      spare = undefined;
    } else this.#use(new Uint8Array(size + (size >> 2) + PADDING));
  }

  /** Makes well-formed text the whole input, and gives its length in bytes. */
  load(text: string): number {
    this.reserve(roomFor(text));
    const end = writeText(text, this.bytes, 0);
    this.bytes[end] = 0;
    return end;
  }

  /** Lets go of a large buffer. */
  reset(): void {
    const { length } = this.bytes;
    if (length <= 2 * OWN_BYTES) return;
    if (length <= KEPT_BYTES && length > (spare?.length ?? 0)) spare = this.bytes;
    this.#use(new Uint8Array(PADDING));
  }

  /** The text of a token that is known to be valid. A string is given without its quotes and escapes. */
  text(start: number, end: number): string {
    if (this.bytes[start] !== 0x22) return this.#buffer.toString("latin1", start, end);
    const text = this.#buffer.toString("utf8", start + 1, end - 1);
    return text.includes("\\") ? JSON.parse(`"${text}"`) : text;
  }

  /** Notes what is wrong, as the rest of a sentence about a field or a record. */
  fail(fault: string): -1 {
    this.#fault = fault;
    this.#path = "";
    return -1;
  }

  /** Takes over the last fault of another input. */
  failLike(other: Input): -1 {
    this.#fault = other.#fault;
    this.#path = other.#path;
    return -1;
  }

  /** Notes that the last fault lies within this field. */
  within(name: string): -1 {
    this.#path = `.${name.length > 100 ? `${name.slice(0, 100)}…` : name}${this.#path}`;
    return -1;
  }

  /** Notes that the last fault lies within a list. */
  withinList(): -1 {
    this.#path = `[]${this.#path}`;
    return -1;
  }

  /** The last fault as a sentence. It leaves the value out, so that records with one cause have one reason. */
  reason(): string {
    return `${this.#path ? `Field ${JSON.stringify(this.#path.slice(1))}` : "The record"} ${this.#fault}.`;
  }

  #use(bytes: Uint8Array<ArrayBuffer>): void {
    this.bytes = bytes;
    this.view = new DataView(this.bytes.buffer);
    this.#buffer = Buffer.from(this.bytes.buffer);
  }
}
