import { ABSENT } from "../batch.ts";
import type { Input } from "./input.ts";
import { type Key, MAX_KEY_BYTES, UNKNOWN } from "./names.ts";
import { readNull, type Slot } from "./slot.ts";
import { skipComma, skipSpace, skipString, skipValue } from "./syntax.ts";

/** Goes on through an object's members from the key at `at`. Gives where it got to, or -1. */
type Scan = (input: Input, at: number, row: number) => number;

/** V8 does not optimize a function that is too long, and inlines so much into many short ones that they outgrow the cache. */
const STEPS_PER_FUNCTION = 48;

/**
 * Tests for the key and its colon, eight bytes at a time if there are as many. The last test overlaps the one before.
 * Names enter the code as these numbers, never as text.
 */
function keyTest({ words, length }: Key): string {
  const view = new DataView(Int32Array.of(...words, 0).buffer);
  view.setUint8(length, 0x3a);
  const size = length < 3 ? 2 : length < 7 ? 4 : 8;
  const getter = ({ 2: "getUint16", 4: "getInt32", 8: "getFloat64" } as const)[size];
  const offsets = Array.from({ length: Math.ceil((length + 1) / size) }, (_, i) =>
    Math.min(i * size, length + 1 - size),
  );
  return offsets.map((at) => `view.${getter}((at + ${at}) | 0, true) === ${view[getter](at, true)}`).join(" && ");
}

function absentCode(index: number, slots: readonly Slot[]): string {
  if (index === UNKNOWN) return "";
  return slots[index].writer.field.optional ? `writer${index}.gap(row, ${ABSENT});` : "return -1;";
}

/** The two constants are a comma and the next quote, without and with a space between them. */
function memberCode(key: Key, slots: readonly Slot[]): string {
  const { index } = key;
  const skip = "at = byte === 0x22 ? skipString(input, at) : skipValue(input, at, input.depth);";
  const read = `
    if (byte === 0x6e) at = readNull(input, at, writer${index}, row);
    else { writer${index}.gaps[row] = 0; at = read${index}(input, at, writer${index}, row); }`;
  return `if (${keyTest(key)}) {
    at = (at + ${key.length + 1}) | 0;
    byte = view.getUint8(at);
    if (byte <= 0x20) {
      if (byte === 0x20) byte = view.getUint8((at = (at + 1) | 0));
      if (byte <= 0x20) byte = view.getUint8((at = skipSpace(input.bytes, at)));
    }
    ${index === UNKNOWN ? skip : read}
    if (at < 0) return -1;
    byte = view.getInt32(at, true);
    if ((byte & 0xffff) === 0x222c) at = (at + 1) | 0;
    else if (byte << 8 === 0x22202c00) at = (at + 2) | 0;
    else if ((byte & 0xff) !== 0x7d && (at = skipComma(input, at, 0x7d)) < 0) return -1;
  } else { ${absentCode(index, slots)} }`;
}

let compiled = 0;

/** Straight-line code for objects whose keys are some of these, in this order. */
function compile(order: readonly Key[], slots: readonly Slot[]): Scan[] {
  const listed = new Set(order.map((key) => key.index));
  const steps = [
    ...order.map((key) => ({ index: key.index, code: memberCode(key, slots) })),
    ...slots.flatMap((_, index) => (listed.has(index) ? [] : [{ index, code: absentCode(index, slots) }])),
  ];
  const scans: Scan[] = [];
  for (let first = 0; first < steps.length; first += STEPS_PER_FUNCTION) {
    const part = steps.slice(first, first + STEPS_PER_FUNCTION);
    const bindings = part
      .filter(({ index }) => index !== UNKNOWN)
      .map(({ index }) => `const { writer: writer${index}, read: read${index} } = slots[${index}];`);
    // V8 shares code among functions of equal source, and then cannot treat these bindings as constants.
    const source = `"use strict"; // ${compiled++}
      const { slots, readNull, skipComma, skipSpace, skipString, skipValue } = scope;
      ${bindings.join("\n")}
      return function scan(input, at, row) {
        const { view } = input;
        let byte = 0;
        ${part.map(({ code }) => code).join("\n")}
        return at;
      };`;
    scans.push(new Function("scope", source)({ slots, readNull, skipComma, skipSpace, skipString, skipValue }));
  }
  return scans;
}

/** The objects that an order is learnt from. */
const SAMPLE = 32;
const MAX_PATIENCE = 2 ** 20;
/** Keys of no field that an order may hold. Without a bound, objects used as maps would grow it for ever. */
const MAX_UNKNOWN_KEYS = 512;

const identity = (key: Key) => (key.index === UNKNOWN ? key.name : key.index);

/** The order of `seen`, with each other key of `order` staying after the key that it followed. */
function merge(order: readonly Key[], seen: readonly Key[]): Key[] {
  const groups = new Map<string | number, Key[]>(seen.map((key) => [identity(key), [key]]));
  const front: Key[] = [];
  let group = front;
  for (const key of order) {
    const own = groups.get(identity(key));
    if (own) group = own;
    else group.push(key);
  }
  return [front, ...groups.values()].flat();
}

/**
 * The quick way through objects of one schema. A producer writes its keys in one order and spelling, whichever that
 * is, so this learns them from the objects that it missed and compiles code for them. It decides nothing: whatever
 * it cannot read is read again the general way.
 */
export class Layout {
  readonly #slots: readonly Slot[];
  #order: Key[] = [];
  #scans: readonly Scan[] = [];
  #hits = 0;
  #misses = 0;
  #missesInARow = 0;
  /** The misses before the next compilation. It grows, so input with no steady order costs few of them. */
  #patience = SAMPLE;

  constructor(slots: readonly Slot[]) {
    this.#slots = slots;
  }

  /** Reads the members from the first key on, and gives the object's end, or -1. */
  read(input: Input, at: number, row: number): number {
    const scans = this.#scans;
    if (scans.length === 0 || (this.#missesInARow > 8 && (this.#missesInARow & 15) !== 0)) return -1;
    for (let i = 0; i < scans.length && at >= 0; i++) at = scans[i](input, at, row);
    if (at < 0 || input.bytes[at] !== 0x7d) return -1;
    if (this.#hits < 16 * MAX_PATIENCE) this.#hits++;
    this.#missesInARow = 0;
    return at + 1;
  }

  /** Whether `missed` wants the keys of the next object. */
  get learning(): boolean {
    return this.#misses >= this.#patience - SAMPLE;
  }

  /** Notes a good object that `read` did not take. */
  missed(keys: readonly Key[] | undefined): void {
    this.#missesInARow = this.#missesInARow < 24 ? this.#missesInARow + 1 : 9;
    if (keys?.every((key) => key.length <= MAX_KEY_BYTES)) {
      const limit = this.#slots.length + MAX_UNKNOWN_KEYS;
      const order = merge(this.#order, keys);
      this.#order = order.length <= limit ? order : [];
    }
    if (++this.#misses < this.#patience) return;
    if (this.#hits < 16 * this.#misses) {
      this.#scans = compile(this.#order, this.#slots);
      this.#patience = Math.min(4 * this.#patience, MAX_PATIENCE);
      this.#missesInARow = 0;
    }
    this.#hits = 0;
    this.#misses = 0;
  }
}
