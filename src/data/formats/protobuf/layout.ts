import { compile, type Step } from "../registry/compile.ts";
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

/** The tag that was scanned last. One of more than 32 bits gives 0, which no field has. */
const tagOf = ({ low, high }: Wire) => (high === 0 ? low : 0);

/** Passes a group. Its content ends at `wire.start`. */
function skipGroup(wire: Wire, at: number, tag: number): number {
  if (!descend(wire)) return -1;
  while (at >= 0) {
    const next = varint(wire, at);
    const inner = tagOf(wire);
    if (next >= 0 && inner === tag + GROUP_END - GROUP) {
      wire.depth--;
      wire.start = at;
      return next;
    }
    at = next < 0 ? -1 : skipField(wire, next, inner);
  }
  return -1;
}

function skipField(wire: Wire, at: number, tag: number): number {
  if (tag >>> 3 === 0) return wire.fail(BAD_TAG);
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

function skipVarint(wire: Wire, at: number): number {
  const stops = ~wire.view.getInt32(at, true) & 0x80808080;
  return stops === 0 ? varint(wire, at) : (at + 4 - (Math.clz32(stops ^ ((stops - 1) | 0)) >> 3)) | 0;
}

function skipDelimited(wire: Wire, at: number): number {
  const size = wire.bytes[at];
  if (size > 0x7f) return scanDelimited(wire, at);
  wire.start = at + 1;
  return at + 1 + size;
}

function addOccurrence(wire: Wire, place: number, start: number, end: number): void {
  const link = addLink(wire, start, end);
  const { notes } = wire;
  notes[notes[place] === 0 ? place : notes[place + 1] + 2] = link;
  notes[place + 1] = link;
}

const SKIPS: Readonly<Record<number, string>> = {
  [VARINT]: "if ((at = $skipVarint(wire, at)) < 0) return -1;",
  [DELIMITED]: "if ((at = $skipDelimited(wire, at)) < 0) return -1;",
  [FIXED64]: "at += 8;",
  [FIXED32]: "at += 4;",
};

/** Notes a field if it comes next, as it does when fields are written by rising number. */
function expectedStep({ number, wireType, repeated, message, oneof }: Placement, index: number, count: number): Step[] {
  if (wireType === GROUP || number >= 2048) return [];
  const packed = repeated && wireType !== DELIMITED;
  const tag = 8 * number + (packed ? DELIMITED : wireType);
  const test =
    tag < 0x80
      ? `wire.bytes[at] === ${tag}`
      : `wire.view.getUint16(at, true) === ${(tag & 0x7f) | 0x80 | ((tag >> 7) << 8)}`;
  const place = `frame + ${2 * index}`;
  const code = `${repeated ? "while" : "if"} (at < end && ${test}) {
    const start = (at += ${tag < 0x80 ? 1 : 2});
    ${SKIPS[tag & 7]}
    ${oneof < 0 ? "" : `$choose(wire, frame + ${2 * count + oneof}, ${place});`}
    ${repeated || message ? `$addOccurrence(wire, ${place}, ${packed || message ? "wire.start" : "start"}, at);` : `wire.notes[${place}] = start;`}
  }`;
  return [{ code, uses: { skipVarint, skipDelimited, addOccurrence, choose } }];
}

/** Makes the field at `place` the one that its oneof holds, which drops any other. */
function choose({ notes }: Wire, oneof: number, place: number): void {
  if (notes[oneof] !== place && notes[oneof] !== 0) notes[notes[oneof]] = 0;
  notes[oneof] = place;
}

/** Finds the fields in messages of one type. */
export class Layout {
  readonly #fields: readonly Placement[];
  readonly #indexes: ReadonlyMap<number, number>;
  /** Takes the fields that come in the usual order. It decides nothing: the rest are found one by one. */
  readonly #expected: (wire: Wire, at: number, end: number, frame: number) => number;
  readonly #clear: (wire: Wire, frame: number, unused: number) => number;
  readonly #size: number;
  readonly #strict: boolean;

  /** If `strict`, a field number that the type lacks is a fault. */
  constructor(fields: readonly Placement[], strict: boolean) {
    this.#fields = fields;
    this.#strict = strict;
    this.#indexes = new Map(fields.map(({ number }, index) => [number, index]));
    this.#size = 2 * fields.length + fields.reduce((count, { oneof }) => Math.max(count, oneof + 1), 0);
    const zeros = Array.from({ length: this.#size }, (_, i) => `notes[at + ${i}] = 0;`);
    this.#clear = compile("", [{ code: `const { notes } = wire; ${zeros.join(" ")}`, uses: {} }]);
    const sorted = [...fields.entries()].sort(([, a], [, b]) => a.number - b.number);
    const steps = sorted.flatMap(([index, field]) => expectedStep(field, index, fields.length));
    this.#expected = compile<number>("end, frame", steps);
  }

  /** Opens the message that these links hold, and gives its frame or -1. Several occurrences are merged. */
  open(wire: Wire, link: number): number {
    if (!descend(wire)) return -1;
    const frame = take(wire, this.#size);
    this.#clear(wire, frame, 0);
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
    at = this.#expected(wire, at, end, frame);
    while (at >= 0 && at < end) {
      at = varint(wire, at);
      if (at >= 0) at = this.#note(wire, at, tagOf(wire), frame);
    }
    return at > end ? wire.fail(CUT_SHORT) : at;
  }

  /** Notes and passes any field. */
  #note(wire: Wire, at: number, tag: number, frame: number): number {
    const number = tag >>> 3;
    const end = skipField(wire, at, tag);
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
    if (oneof >= 0) choose(wire, frame + 2 * this.#fields.length + oneof, place);
    if (wireType === GROUP) addOccurrence(wire, place, at, wire.start);
    else if (repeated || message) addOccurrence(wire, place, packed || message ? wire.start : at, end);
    else wire.notes[place] = at;
    return end;
  }
}
