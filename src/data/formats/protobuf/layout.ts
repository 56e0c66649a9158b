import { CUT_SHORT, descend, prefixed, run, varint, type Wire } from "../registry/wire.ts";

// A message's fields come in any order, and may repeat. So a first pass notes where they lie, in `Wire.notes`:
// - A link is three notes: the start and end of one occurrence, and the next link or 0.
// - A frame has two notes for each field. For a single scalar the first is its position; for a list or a message they
//   are its first and last link. They are 0 for a field that was not sent, and the wire's bytes at 0 read as a default.

export const VARINT = 0;
export const FIXED64 = 1;
export const DELIMITED = 2;
export const GROUP = 3;
const GROUP_END = 4;
export const FIXED32 = 5;

export const scanDelimited = prefixed(varint);

export interface Placement {
  readonly name: string;
  readonly number: number;
  readonly wireType: number;
  readonly repeated: boolean;
  readonly message: boolean;
  /** The index of its oneof in the message, or -1. */
  readonly oneof: number;
}

function take(wire: Wire, count: number): number {
  const first = wire.noted;
  wire.noted += count;
  if (wire.noted > wire.notes.length) {
    const notes = new Int32Array(2 * wire.noted);
    notes.set(wire.notes);
    wire.notes = notes;
  }
  return first;
}

export function addLink(wire: Wire, start: number, end: number): number {
  const link = take(wire, 3);
  wire.notes[link] = start;
  wire.notes[link + 1] = end;
  wire.notes[link + 2] = 0;
  return link;
}

const BAD_TAG = "is not valid Protobuf";

/** Passes a group. Its content ends at `wire.start`. */
function skipGroup(wire: Wire, at: number, tag: number): number {
  if (!descend(wire)) return -1;
  while (at >= 0) {
    const next = varint(wire, at);
    if (next >= 0 && wire.low === tag + GROUP_END - GROUP) {
      wire.depth--;
      wire.start = at;
      return next;
    }
    at = next < 0 ? -1 : skipField(wire, next, wire.low);
  }
  return -1;
}

function skipField(wire: Wire, at: number, tag: number): number {
  switch (tag & 7) {
    case VARINT:
      return varint(wire, at);
    case DELIMITED:
      return scanDelimited(wire, at);
    case FIXED64:
      return run(wire, at, 8);
    case FIXED32:
      return run(wire, at, 4);
    case GROUP:
      return skipGroup(wire, at, tag);
    default:
      return wire.fail(BAD_TAG);
  }
}

/** Finds the fields in messages of one type. */
export class Layout {
  readonly #fields: readonly Placement[];
  readonly #indexes: ReadonlyMap<number, number>;
  /** For each tag of up to two bytes that starts a single scalar outside any oneof, its place in a frame plus one. */
  readonly #plain: Int32Array;
  readonly #size: number;
  readonly #strict: boolean;

  /** If `strict`, a field number that the type lacks is a fault. */
  constructor(fields: readonly Placement[], strict: boolean) {
    this.#fields = fields;
    this.#strict = strict;
    this.#indexes = new Map(fields.map(({ number }, index) => [number, index]));
    this.#size = 2 * fields.length + fields.reduce((count, { oneof }) => Math.max(count, oneof + 1), 0);
    const highest = fields.reduce((most, { number }) => (number < 2048 ? Math.max(most, number) : most), 0);
    this.#plain = new Int32Array(8 * (highest + 1));
    for (const [index, { number, wireType, repeated, message, oneof }] of fields.entries()) {
      if (number < 2048 && !repeated && !message && oneof < 0) this.#plain[8 * number + wireType] = 2 * index + 1;
    }
  }

  /** Opens the message that these links hold, and gives its frame or -1. Several occurrences are merged. */
  open(wire: Wire, link: number): number {
    if (!descend(wire)) return -1;
    const size = this.#size;
    const frame = take(wire, size);
    const { notes } = wire;
    for (let i = 0; i < size; i++) notes[frame + i] = 0;
    for (; link !== 0; link = wire.notes[link + 2]) {
      if (this.#scan(wire, wire.notes[link], wire.notes[link + 1], frame) < 0) return -1;
    }
    return frame;
  }

  close(wire: Wire, frame: number): number {
    wire.depth--;
    wire.noted = frame;
    return frame;
  }

  #scan(wire: Wire, at: number, end: number, frame: number): number {
    const { bytes } = wire;
    const plain = this.#plain;
    while (at < end) {
      let tag = bytes[at];
      if (tag < 0x80) at++;
      else {
        at = varint(wire, at);
        if (at < 0) return -1;
        tag = wire.high === 0 ? wire.low : 0;
      }
      const start = at;
      const place = tag >>> 0 < plain.length ? plain[tag] : 0;
      if (place === 0) at = this.#note(wire, at, tag, frame);
      else {
        wire.notes[frame + place - 1] = at;
        if ((tag & 7) === DELIMITED && bytes[at] < 0x80) at += bytes[at] + 1;
        else if ((tag & 7) !== VARINT) at = skipField(wire, at, tag);
        else {
          while (bytes[at++] > 0x7f && at <= end);
          if (at - start > 9) at = varint(wire, start);
        }
      }
      if (at < 0) return -1;
    }
    return at === end ? at : wire.fail(CUT_SHORT);
  }

  /** Notes and passes any field. */
  #note(wire: Wire, at: number, tag: number, frame: number): number {
    const number = tag >>> 3;
    const end = number === 0 ? wire.fail(BAD_TAG) : skipField(wire, at, tag);
    const index = this.#indexes.get(number);
    if (end < 0 || (index === undefined && !this.#strict)) return end;
    if (index === undefined) {
      return wire.fail(
        `holds the field number ${number}, which its schema lacks. Pass --new-fields ignore to leave it out`,
      );
    }
    const { name, wireType, repeated, message, oneof } = this.#fields[index];
    const packed = repeated && !message && wireType !== DELIMITED && (tag & 7) === DELIMITED;
    if ((tag & 7) !== wireType && !packed) {
      wire.fail("was not written with the type that its schema gives");
      return wire.within(name);
    }
    const place = frame + 2 * index;
    if (oneof >= 0) {
      const chosen = frame + 2 * this.#fields.length + oneof;
      if (wire.notes[chosen] !== place && wire.notes[chosen] !== 0) wire.notes[wire.notes[chosen]] = 0;
      wire.notes[chosen] = place;
    }
    if (!repeated && !message) {
      wire.notes[place] = at;
      return end;
    }
    const link =
      wireType === GROUP ? addLink(wire, at, wire.start) : addLink(wire, packed || message ? wire.start : at, end);
    const { notes } = wire;
    notes[notes[place] === 0 ? place : notes[place + 1] + 2] = link;
    notes[place + 1] = link;
    return end;
  }
}
