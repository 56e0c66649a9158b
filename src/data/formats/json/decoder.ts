import type { Refusal } from "../../errors.ts";
import { Input } from "../../read/input.ts";
import { PLAIN_READERS } from "../../read/kinds.ts";
import { slotOf } from "../../read/nested.ts";
import { ObjectReader } from "../../read/object.ts";
import type { Slot } from "../../read/slot.ts";
import { type Member, membersOf, NOT_JSON, skipSpace, skipValue } from "../../read/syntax.ts";
import { type Field, MAX_RECORD_BYTES, type Schema } from "../../types.ts";
import { ColumnWriter, finishColumns } from "../../writer.ts";
import type { Decoded, Records } from "../format.ts";
import { causeOf } from "./causes.ts";
import { inEffect, type JsonOptions, mayWiden, ORDINARY, unknownFault } from "./options.ts";
import { Strays } from "./strays.ts";
import { Survey } from "./survey.ts";

export const TOO_LARGE = `The record is larger than ${MAX_RECORD_BYTES / 2 ** 20} MiB.`;
export const NO_FIELD = "The record has no field to store.";
export const AWAITS_SCHEMA = "The record was not read, because the schema has to grow first.";

/** A field that is not wanted is checked all the same, so that what a pipeline uses does not change what it refuses. */
function fieldSlot(field: Field, wanted: boolean, options: JsonOptions): Slot {
  const writer = new ColumnWriter(field);
  const { kind } = field.type;
  const plain = mayWiden(field, options) ? PLAIN_READERS.get(kind) : undefined;
  if (plain) return { writer, read: plain };
  if (wanted || (kind !== "string" && kind !== "json")) return slotOf(writer, unknownFault(options, true));
  return { writer, read: (input, at) => skipValue(input, at, input.depth) };
}

function inDialect(slot: Slot, { dialect }: JsonOptions): Slot {
  const own = dialect?.(slot.writer.field);
  if (!own) return slot;
  return {
    writer: slot.writer,
    read(input, at, writer, row) {
      const end = own(input, at, writer, row);
      return end === ORDINARY ? slot.read(input, at, writer, row) : end;
    },
  };
}

/** Matches like a field and takes no value. The survey then gives the reason. */
function reservedSlot(name: string): Slot {
  return slotOf(new ColumnWriter({ name, type: { kind: "null" }, nullable: false, optional: true }), undefined);
}

/** Passes space, and the byte-order mark that some producers put first. */
function firstToken(bytes: Uint8Array, at: number): number {
  const marked = bytes[at] === 0xef && bytes[at + 1] === 0xbb && bytes[at + 2] === 0xbf;
  return skipSpace(bytes, marked ? at + 3 : at);
}

const NONE: readonly Refusal[] = [];

/** The bytes that hold all records that will be read. */
export function spanOf({ count, starts, ends, refused = NONE }: Records): [first: number, last: number] {
  let [first, last] = [-1, 0];
  for (let row = 0, next = 0; row < count; row++) {
    const start = starts[row] | 0;
    const end = ends[row] | 0;
    if (next < refused.length && refused[next].row === row) next++;
    else if (end - start <= MAX_RECORD_BYTES) {
      if (start < first || first < 0) first = start;
      if (end > last) last = end;
    }
  }
  return [first, last];
}

/** Scans records that are JSON objects into columns. */
export class JsonDecoder {
  readonly #schema: Schema;
  readonly #options: JsonOptions;
  readonly #input: Input;
  readonly #writers: readonly ColumnWriter[];
  readonly #wanted: readonly ColumnWriter[];
  readonly #object: ObjectReader;
  readonly #strays: Strays | undefined;
  /** Whether a record that cannot be read needs a closer look. */
  readonly #surveys: boolean;
  #survey: Survey | undefined;

  constructor(schema: Schema, wanted: ReadonlySet<string>, given: JsonOptions) {
    const options = inEffect(given);
    const reserved = Object.keys(options.reserved ?? {}).map(reservedSlot);
    const slots = schema.map((field) => inDialect(fieldSlot(field, wanted.has(field.name), options), options));
    const strays = slots.find(({ writer }) => writer.field.name === options.strays);
    const named = [...slots, ...reserved].filter((slot) => slot !== strays);
    this.#schema = schema;
    this.#options = options;
    this.#input = new Input(options);
    this.#writers = [...slots, ...reserved].map((slot) => slot.writer);
    this.#wanted = this.#writers.filter((writer) => wanted.has(writer.field.name));
    this.#object = new ObjectReader(named, unknownFault(options, false));
    this.#strays = strays && new Strays(strays.writer, named);
    this.#surveys = options.widen === true || options.newFields === "add" || reserved.length > 0;
  }

  decode(records: Records): Decoded {
    const [first, last] = spanOf(records);
    const span = records.bytes.subarray(first, last);
    this.#input.reserve(span.length);
    this.#input.bytes.set(span);
    for (const writer of this.#writers) writer.reserve(records.count);
    const origins = new Uint32Array(records.count);
    const refused: Refusal[] = [];
    const length = this.#readAll(records, first, origins, refused);
    const batch = { length, columns: finishColumns(this.#wanted, length), origins: origins.subarray(0, length) };
    const found = this.#survey?.found;
    this.#survey = undefined;
    for (const writer of this.#writers) writer.reset();
    this.#input.reset();
    return found ? { batch, refused, found } : { batch, refused };
  }

  /** Gives the number of good rows. The loop has a function to itself, since V8 compiles it while it first runs. */
  #readAll(records: Records, base: number, origins: Uint32Array, refused: Refusal[]): number {
    const { count, starts, ends, refused: given = NONE } = records;
    const { bytes } = this.#input;
    let length = 0;
    for (let row = 0, next = 0; row < count; row++) {
      if (next < given.length && given[next].row === row) refused.push(given[next++]);
      else if (ends[row] - starts[row] > MAX_RECORD_BYTES) refused.push({ row, reason: TOO_LARGE });
      else {
        const end = (ends[row] - base) | 0;
        const following = bytes[end];
        bytes[end] = 0;
        const reason = this.#read((starts[row] - base) | 0, end, length);
        bytes[end] = following;
        if (reason === undefined) origins[length++] = row;
        else refused.push({ row, reason });
      }
    }
    return length;
  }

  /** Reads a record into a row, or gives the reason why not. */
  #read(start: number, end: number, row: number): string | undefined {
    const input = this.#input;
    const { bytes } = input;
    const at = bytes[start] === 0x7b ? start : firstToken(bytes, start);
    const after = bytes[at] === 0x7b ? this.#object.read(input, at, row) : -1;
    if (after < 0 || (after !== end && skipSpace(bytes, after) !== end)) return this.#explain(at, end);
    this.#strays?.gather(input, at, row);
    return this.#schema.length > 0 ? undefined : NO_FIELD;
  }

  /** Broken JSON comes first, whatever else the record does wrong before it breaks. */
  #explain(at: number, end: number): string {
    const input = this.#input;
    if (at === end) return "The record is empty.";
    const reason = input.reason();
    const after = skipValue(input, at, 0);
    if (after < 0) {
      const broken = input.reason();
      const cause = broken.endsWith(`${NOT_JSON}.`) ? causeOf(input.bytes.subarray(at, end)) : undefined;
      if (cause) return `The record ${NOT_JSON}: ${cause}.`;
      // Bad text inside a value is best told with its field.
      const fault = broken.slice("The record".length);
      return input.bytes[at] === 0x7b && !fault.includes(NOT_JSON) && !this.#surveys && reason.endsWith(fault)
        ? reason
        : broken;
    }
    if (skipSpace(input.bytes, after) !== end) {
      return `The record ${NOT_JSON}: ${causeOf(input.bytes.subarray(at, end)) ?? "more follows its first value"}.`;
    }
    if (input.bytes[at] !== 0x7b) return "The record is not a JSON object.";
    if (!this.#surveys) return reason;
    const members = membersOf(input, at) as Member[];
    this.#survey ??= new Survey(this.#schema, this.#options);
    input.depth++;
    const refusal = this.#survey.take(input, members);
    input.depth--;
    return refusal ?? (this.#survey.found ? AWAITS_SCHEMA : reason);
  }
}
