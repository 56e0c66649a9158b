import type { Refusal } from "../../errors.ts";
import { Input } from "../../read/input.ts";
import { KeyCache, Names, UNKNOWN } from "../../read/names.ts";
import { GIVEN_TWICE } from "../../read/object.ts";
import { NOT_JSON, skipColon, skipComma, skipKey, skipSpace, skipValue } from "../../read/syntax.ts";
import type { Spans } from "../parts.ts";

const MEMBERS = ["schema", "payload", "op", "before", "after"];
const SCHEMA = 0;
/** The indexes of `Scanned.spans`. */
export const PAYLOAD = 1;
export const OP = 2;
export const BEFORE = 3;
export const AFTER = 4;

const KEPT_SCHEMAS = 64;

/** A schema as Kafka Connect's JSON converter writes it into each message. Equal text gives the same object. */
export interface SentSchema {
  readonly text: Uint8Array;
  readonly view: DataView;
}

export interface Scanned {
  /** Where each member's value lies. A missing one is empty. A message with no schema is its own payload. */
  readonly spans: readonly Spans[];
  readonly schemas: readonly (SentSchema | undefined)[];
  readonly refused: readonly Refusal[];
}

/** Finds the parts of messages from Kafka Connect's JSON converter, which may or may not carry their schema. */
export class ConnectScanner {
  readonly #input = new Input({});
  readonly #keys = new KeyCache(new Names(MEMBERS), MEMBERS.length);
  readonly #envelopes: boolean;
  readonly #known = new Map<string, SentSchema>();
  readonly #starts = new Int32Array(MEMBERS.length);
  readonly #ends = new Int32Array(MEMBERS.length);
  #last: SentSchema | undefined;
  #end = 0;
  /** The members of the message itself. */
  #count = 0;

  /** With `envelopes` it also finds the members of Debezium's envelope. */
  constructor(envelopes: boolean) {
    this.#envelopes = envelopes;
  }

  scan(source: Uint8Array, { starts, ends }: Spans, rows: Uint32Array, count: number): Scanned {
    const spans = MEMBERS.map(() => ({ starts: new Uint32Array(count), ends: new Uint32Array(count) }));
    const schemas = new Array<SentSchema | undefined>(count).fill(undefined);
    const refused: Refusal[] = [];
    const input = this.#input;
    const base = rows.reduce((least, row) => Math.min(least, starts[row]), source.length);
    const span = source.subarray(
      base,
      rows.reduce((most, row) => Math.max(most, ends[row]), 0),
    );
    input.reserve(span.length);
    input.bytes.set(span);
    for (let i = 0; i < rows.length; i++) {
      const row = rows[i];
      const end = (ends[row] - base) | 0;
      const following = input.bytes[end];
      input.bytes[end] = 0;
      const good = this.#message((starts[row] - base) | 0, end);
      input.bytes[end] = following;
      if (!good) refused.push({ row, reason: input.reason() });
      else if (input.bytes[this.#starts[SCHEMA]] === 0x7b && this.#ends[SCHEMA] > 0) schemas[row] = this.#last;
      for (let member = PAYLOAD; good && member < MEMBERS.length; member++) {
        spans[member].starts[row] = base + this.#starts[member];
        spans[member].ends[row] = base + this.#ends[member];
      }
    }
    input.reset();
    return { spans, schemas, refused };
  }

  #message(start: number, end: number): boolean {
    const input = this.#input;
    for (let member = 0; member < MEMBERS.length; member++) this.#starts[member] = this.#ends[member] = 0;
    this.#end = end;
    this.#count = 0;
    const at = skipSpace(input.bytes, start);
    if (at === end) return input.fail("is empty") >= 0;
    const after = input.bytes[at] === 0x7b ? this.#object(at, 1) : skipValue(input, at, 0);
    if (after < 0) return false;
    if (skipSpace(input.bytes, after) !== end) return input.fail(`${NOT_JSON}: more follows its first value`) >= 0;
    const schema = input.bytes[this.#starts[SCHEMA]];
    const wrapped = this.#count === 2 && this.#ends[SCHEMA] > 0 && this.#ends[PAYLOAD] > 0;
    if (wrapped && (schema === 0x7b || schema === 0x6e)) return true;
    this.#ends[SCHEMA] = 0;
    this.#starts[PAYLOAD] = at;
    this.#ends[PAYLOAD] = after;
    return true;
  }

  #object(start: number, depth: number): number {
    const input = this.#input;
    const { bytes } = input;
    let at = skipSpace(bytes, start + 1);
    while (bytes[at] !== 0x7d) {
      const keyEnd = skipKey(input, at);
      if (keyEnd < 0) return -1;
      const key = this.#keys.find(input, at, keyEnd);
      at = skipColon(input, keyEnd);
      if (at < 0) return -1;
      const member = key.loose || (depth > 1 && key.index <= PAYLOAD) ? UNKNOWN : key.index;
      let end: number;
      if (member === SCHEMA) end = this.#schema(at);
      else if (member === PAYLOAD && this.#envelopes && bytes[at] === 0x7b) end = this.#object(at, 2);
      else end = skipValue(input, at, depth);
      if (end < 0) return -1;
      if (depth === 1) this.#count++;
      if (member !== UNKNOWN) {
        if (this.#ends[member] > 0) return input.fail(GIVEN_TWICE) && input.within(key.name);
        this.#starts[member] = at;
        this.#ends[member] = end;
      }
      at = skipComma(input, end, 0x7d);
      if (at < 0) return -1;
    }
    return at + 1;
  }

  /** A schema is most of a message and seldom changes, so it is compared with the last one and not scanned. */
  #schema(at: number): number {
    const input = this.#input;
    if (this.#last && this.#repeats(this.#last, at)) return at + this.#last.text.length;
    const end = skipValue(input, at, 1);
    if (end < 0 || input.bytes[at] !== 0x7b) return end;
    const name = input.text(at, end);
    if (this.#known.size >= KEPT_SCHEMAS) this.#known.clear();
    this.#last = this.#known.get(name);
    if (this.#last) return end;
    const text = input.bytes.slice(at, end);
    this.#last = { text, view: new DataView(text.buffer) };
    this.#known.set(name, this.#last);
    return end;
  }

  #repeats({ text, view: known }: SentSchema, at: number): boolean {
    const { length } = text;
    if (at + length > this.#end) return false;
    const { view, bytes } = this.#input;
    let i = 0;
    for (; i + 4 <= length; i += 4) if (view.getInt32(at + i, true) !== known.getInt32(i, true)) return false;
    for (; i < length; i++) if (bytes[at + i] !== text[i]) return false;
    return true;
  }
}
