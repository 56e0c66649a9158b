import type { Input } from "./input.ts";

export const UNKNOWN = -1;

const fold = (name: string) => name.trim().toLowerCase();

/** A key as records spell it, and the field that it stands for. */
export interface Key {
  readonly name: string;
  /** The field's index, or `UNKNOWN`. */
  readonly index: number;
  /** Whether it matches only apart from letter case and surrounding space. */
  readonly loose: boolean;
  /** Its bytes, quotes included, as little-endian words. The last is filled with zeros. */
  readonly words: readonly number[];
  readonly length: number;
}

/** Keeps the bytes of a word that lie within the first `length`. */
function maskOf(length: number): number {
  return length >= 4 ? -1 : (1 << (length << 3)) - 1;
}

/** Matches names to fields: exactly, else by letter case and surrounding space if only one field fits. */
export class Names {
  readonly #exact = new Map<string, number>();
  readonly #folded = new Map<string, number>();

  constructor(names: readonly string[]) {
    for (const name of names) this.add(name);
  }

  add(name: string): void {
    const index = this.#exact.size;
    this.#exact.set(name, index);
    this.#folded.set(fold(name), this.#folded.has(fold(name)) ? UNKNOWN : index);
  }

  has(name: string): boolean {
    return this.#exact.has(name);
  }

  /** `taken` holds the fields that the same object names exactly, which no other key can then stand for. */
  find(name: string, taken?: ReadonlySet<number>): number {
    const exact = this.#exact.get(name);
    if (exact !== undefined) return exact;
    const loose = this.#folded.get(fold(name)) ?? UNKNOWN;
    return taken?.has(loose) ? UNKNOWN : loose;
  }

  /** The fields that these members name exactly. */
  taken(members: readonly { readonly name: string }[]): Set<number> {
    return new Set(members.map(({ name }) => this.#exact.get(name) ?? UNKNOWN));
  }
}

/** Longer keys are not remembered. */
export const MAX_KEY_BYTES = 256;
const PROBES = 8;

/** Remembers keys by their bytes, so that a known one costs no string. Bounded: a new key may push out an old one. */
export class KeyCache {
  readonly #names: Names;
  readonly #slots: (Key | undefined)[];
  readonly #shift: number;

  constructor(names: Names, fields: number) {
    this.#names = names;
    this.#shift = Math.clz32(Math.max(4 * fields, 1023));
    this.#slots = new Array(2 ** (32 - this.#shift) + PROBES).fill(undefined);
  }

  /** The key whose valid JSON string runs from `at` up to `end`. */
  find(input: Input, at: number, end: number): Key {
    const { view } = input;
    const length = end - at;
    const last = (length - 1) >> 2;
    const tail = view.getInt32(at + 4 * last, true) & maskOf(length - 4 * last);
    let hash = Math.imul(tail, 0x9e3779b1);
    for (let i = 0; i < last; i++) hash = Math.imul((hash >>> 15) ^ hash ^ view.getInt32(at + 4 * i, true), 0x9e3779b1);
    const first = hash >>> this.#shift;
    for (let slot = first; slot < first + PROBES; slot++) {
      const key = this.#slots[slot];
      if (key === undefined) return this.#learn(input, at, end, slot);
      if (key.length !== length || key.words[last] !== tail) continue;
      let i = 0;
      while (i < last && key.words[i] === view.getInt32(at + 4 * i, true)) i++;
      if (i === last) return key;
    }
    return this.#learn(input, at, end, first);
  }

  #learn(input: Input, at: number, end: number, slot: number): Key {
    const name = input.text(at, end);
    const index = this.#names.find(name);
    const words: number[] = [];
    const kept = end - at <= MAX_KEY_BYTES;
    if (kept) for (let i = at; i < end; i += 4) words.push(input.view.getInt32(i, true) & maskOf(end - i));
    const key = { name, index, loose: index !== UNKNOWN && !this.#names.has(name), words, length: end - at };
    if (kept) this.#slots[slot] = key;
    return key;
  }
}
