import { Input } from "../../read/input.ts";
import { MAX_NESTING } from "../../types.ts";
import type { ColumnWriter } from "../../writer.ts";

/** Reads the encoded value at `at` into a row, and gives its end, or -1 after `Input.fail`. */
export type Read = (wire: Wire, at: number, writer: ColumnWriter, row: number) => number;

/** Reads a part of a value into the wire's own fields, or just passes it. Gives its end, or -1 after `Input.fail`. */
export type Scan = (wire: Wire, at: number) => number;

export const CUT_SHORT = "is cut short, or was not written with the schema that the record names";

const KEPT_NOTES = 2 ** 20;

/** Binary records being read. Their copy starts at `FIRST`, and the bytes before it stay zero. */
export class Wire extends Input {
  static readonly FIRST = 16;
  /** The end of the record at hand. */
  end = 0;
  /** The two words of the integer that was scanned last. */
  low = 0;
  high = 0;
  /** The start of the run of bytes that was scanned last. */
  start = 0;
  /** The list items that the record may still hold. Items can take no bytes, so its end alone would not bound them. */
  items = 0;
  /** Room for a format's own notes on the record at hand, of which `noted` are in use. */
  notes = new Int32Array(1024);
  noted = 0;

  /** Starts on a record. */
  open(start: number, end: number): void {
    this.end = end;
    this.depth = 0;
    this.items = end - start + 1024;
    this.noted = 1;
  }

  override reset(): void {
    super.reset();
    if (this.notes.length > KEPT_NOTES) this.notes = new Int32Array(1024);
  }

  /** The integer that was scanned last. Exact below 2^53. */
  get number(): number {
    return this.high * 2 ** 32 + (this.low >>> 0);
  }

  get bigint(): bigint {
    return (BigInt(this.high) << 32n) | BigInt(this.low >>> 0);
  }
}

/** The low seven bits of each byte of a word, put together. */
const squeeze = (word: number): number =>
  (word & 0x7f) | ((word & 0x7f00) >> 1) | ((word & 0x7f0000) >> 2) | ((word & 0x7f000000) >> 3);

/** Scans an unsigned varint of up to 64 bits. It goes by words, since a branch for each byte is hard to predict. */
export function varint(wire: Wire, at: number): number {
  const word = wire.view.getInt32(at, true);
  const stops = ~word & 0x80808080;
  if (stops === 0) return longVarint(wire, at, squeeze(word));
  const mask = stops ^ ((stops - 1) | 0);
  wire.low = squeeze(word & mask);
  wire.high = 0;
  const end = (at + 4 - (Math.clz32(mask) >> 3)) | 0;
  return end > wire.end ? wire.fail(CUT_SHORT) : end;
}

function longVarint(wire: Wire, at: number, first: number): number {
  const { view } = wire;
  const word = view.getInt32(at + 4, true);
  const stops = ~word & 0x80808080;
  const mask = stops ^ ((stops - 1) | 0);
  const second = squeeze(word & mask);
  let end = (at + 8 - (Math.clz32(mask) >> 3)) | 0;
  wire.low = first | (second << 28);
  wire.high = second >> 4;
  if (stops === 0) {
    const ninth = view.getUint8(end++);
    const tenth = ninth > 0x7f ? view.getUint8(end++) : 0;
    if (tenth > 1 && end <= wire.end) return wire.fail("holds an integer of more than 64 bits");
    wire.high |= ((ninth & 0x7f) << 24) | (tenth << 31);
  }
  return end > wire.end ? wire.fail(CUT_SHORT) : end;
}

/** Scans a varint whose lowest bit is its sign. */
export function zigzag(wire: Wire, at: number): number {
  const end = varint(wire, at);
  const { low, high } = wire;
  const sign = -(low & 1);
  wire.low = ((low >>> 1) | (high << 31)) ^ sign;
  wire.high = (high >>> 1) ^ sign;
  return end;
}

export const PAST_32_BITS = "holds an integer of more than 32 bits";

export function zigzag32(wire: Wire, at: number): number {
  const end = zigzag(wire, at);
  return end < 0 || wire.high === wire.low >> 31 ? end : wire.fail(PAST_32_BITS);
}

/** Scans a run of `size` bytes. */
export function run(wire: Wire, at: number, size: number): number {
  wire.start = at;
  return size > wire.end - at ? wire.fail(CUT_SHORT) : at + size;
}

/** Scans a run of bytes that follows its length. */
export function prefixed(length: Scan): Scan {
  return (wire, at) => {
    const start = length(wire, at);
    if (start < 0) return -1;
    return wire.high !== 0 || wire.low < 0 ? wire.fail(CUT_SHORT) : run(wire, start, wire.low);
  };
}

/** Goes a level deeper, if the limit allows. A read that fails need not come back up. */
export function descend(wire: Wire): boolean {
  return ++wire.depth <= MAX_NESTING || wire.fail(`is nested more than ${MAX_NESTING} levels deep`) >= 0;
}
