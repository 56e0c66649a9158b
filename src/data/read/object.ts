import { ABSENT } from "../batch.ts";
import { GAP_FAULTS } from "../writer.ts";
import type { Input } from "./input.ts";
import { Layout } from "./layout.ts";
import { type Key, KeyCache, Names, UNKNOWN } from "./names.ts";
import { readSlot, type Slot } from "./slot.ts";
import { membersOf, skipColon, skipComma, skipKey, skipSpace, skipValue } from "./syntax.ts";

export const GIVEN_TWICE = "is given twice";

/** Reading an object twice doubles the work for each level, so deep ones have no layout that could miss. */
const MAX_LAYOUT_DEPTH = 4;

/** Reads JSON objects into sibling columns. */
export class ObjectReader {
  readonly #slots: readonly Slot[];
  readonly #unknown: string | undefined;
  readonly #names: Names;
  readonly #keys: KeyCache;
  readonly #layout: Layout;
  /** For each field, the number of the last object that gave it. */
  readonly #given: Float64Array;
  #objects = 0;
  #sawLoose = false;

  /** `unknown` is the fault of a key that matches no field. Without one, such keys are checked and passed over. */
  constructor(slots: readonly Slot[], unknown: string | undefined) {
    this.#slots = slots;
    this.#unknown = unknown;
    this.#names = new Names(slots.map((slot) => slot.writer.field.name));
    this.#keys = new KeyCache(this.#names, slots.length);
    this.#layout = new Layout(slots);
    this.#given = new Float64Array(slots.length);
  }

  /** Reads the object whose brace is at `at`, and gives its end, or -1. */
  read(input: Input, at: number, row: number): number {
    const first = skipSpace(input.bytes, at + 1);
    input.depth++;
    const end = this.#layout.read(input, first, row);
    input.depth--;
    return end >= 0 ? end : this.#readAnyOrder(input, at, row);
  }

  #readAnyOrder(input: Input, at: number, row: number): number {
    const learns = input.depth < MAX_LAYOUT_DEPTH;
    const keys = learns && this.#layout.learning ? [] : undefined;
    this.#sawLoose = false;
    input.depth++;
    let end = this.#readMembers(input, at, row, keys, undefined);
    input.depth--;
    if (end >= 0 && learns) this.#layout.missed(keys);
    if (end >= 0 || !this.#sawLoose) return end;
    // "ID" stands for the field "id" only if the object has no "id" too, which shows only now.
    const members = membersOf(input, at);
    if (!members) return -1;
    const taken = this.#names.taken(members);
    if (members.every(({ name }) => this.#names.find(name, taken) === this.#names.find(name))) return -1;
    input.depth++;
    end = this.#readMembers(input, at, row, undefined, taken);
    input.depth--;
    return end;
  }

  #readMembers(input: Input, at: number, row: number, keys: Key[] | undefined, taken: Set<number> | undefined): number {
    const { bytes } = input;
    const slots = this.#slots;
    const given = this.#given;
    const object = ++this.#objects;
    let count = 0;
    for (at = skipSpace(bytes, at + 1); bytes[at] !== 0x7d; ) {
      const keyEnd = skipKey(input, at);
      if (keyEnd < 0) return -1;
      const key = this.#keys.find(input, at, keyEnd);
      keys?.push(key);
      at = skipColon(input, keyEnd);
      if (at < 0) return -1;
      if (key.loose) this.#sawLoose = true;
      const index = key.loose && taken?.has(key.index) ? UNKNOWN : key.index;
      if (index === UNKNOWN) at = this.#unknown ? input.fail(this.#unknown) : skipValue(input, at, input.depth);
      else if (given[index] === object) at = input.fail(GIVEN_TWICE);
      else {
        given[index] = object;
        count++;
        at = readSlot(input, at, slots[index], row);
      }
      if (at < 0) return input.within(index === UNKNOWN ? key.name : slots[index].writer.field.name);
      at = skipComma(input, at, 0x7d);
      if (at < 0) return -1;
    }
    for (let index = 0; count < slots.length; index++) {
      if (given[index] === object) continue;
      const { writer } = slots[index];
      if (!writer.field.optional) {
        input.fail(GAP_FAULTS[ABSENT]);
        return input.within(writer.field.name);
      }
      writer.gap(row, ABSENT);
      count++;
    }
    return at + 1;
  }
}
