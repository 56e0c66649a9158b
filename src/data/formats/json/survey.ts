import { ABSENT } from "../../batch.ts";
import { CHANGE } from "../../change.ts";
import { joinTypes, MAX_FIELDS } from "../../infer.ts";
import type { Input } from "../../read/input.ts";
import { PLAIN_READERS } from "../../read/kinds.ts";
import { Names, UNKNOWN } from "../../read/names.ts";
import { slotOf } from "../../read/nested.ts";
import { GIVEN_TWICE } from "../../read/object.ts";
import { readSlot, type Slot } from "../../read/slot.ts";
import { isNull, type Member } from "../../read/syntax.ts";
import type { DataType, Field, ScalarKind, Schema } from "../../types.ts";
import { ColumnWriter, GAP_FAULTS } from "../../writer.ts";
import { type JsonOptions, mayWiden, ORDINARY, unknownFault } from "./options.ts";

const inferred = (name: string, type: DataType): Field => ({ name, type, nullable: true, optional: true });

/** A member of a JSON object, or one whose format declares its type and checks its value, so that `at` is not read. */
export interface Surveyed extends Member {
  readonly type?: DataType;
}

/** Works out the schema that some records need. A record changes it only if all of the record can then be read. */
export class Survey {
  readonly #options: JsonOptions;
  readonly #given: Schema;
  readonly #fields: Field[];
  /** The reserved names, then the fields. */
  readonly #names: Names;
  readonly #reserved: readonly string[];
  readonly #slots: Slot[] = [];
  readonly #probes = [...PLAIN_READERS].map(([kind, read]) => {
    const writer = new ColumnWriter(inferred("", { kind: kind as ScalarKind }));
    writer.reserve(1);
    return { writer, read };
  });
  /** The whole schema, once it is wider than the given one. */
  found: Schema | undefined;

  constructor(schema: Schema, options: JsonOptions) {
    const reserved = Object.entries(options.reserved ?? {});
    this.#options = options;
    this.#given = schema;
    this.#fields = [...schema];
    this.#reserved = reserved.map(([, reason]) => reason);
    this.#names = new Names([...reserved.map(([name]) => name), ...schema.map((field) => field.name)]);
  }

  /** Takes in a valid object's members, or gives the reason to refuse it. */
  take(input: Input, members: readonly Surveyed[]): string | undefined {
    const taken = this.#names.taken(members);
    const seen = new Set<number | string>();
    const widened = new Map<number, Field>();
    const added: Field[] = [];
    let holdsNul: string | undefined;
    const refuse = (name: string, fault?: string) => {
      if (fault) input.fail(fault);
      input.within(name);
      return input.reason();
    };
    for (const { name, at, type: declared } of members) {
      const match = this.#names.find(name, taken);
      if (match !== UNKNOWN && match < this.#reserved.length) return this.#reserved[match];
      if (match === UNKNOWN && this.#options.newFields !== "add") {
        const fault = unknownFault(this.#options, false);
        if (fault) return refuse(name, fault);
        continue;
      }
      const index = match - this.#reserved.length;
      const field = match === UNKNOWN ? undefined : this.#fields[index];
      if (seen.has(field ? index : name)) return refuse(field?.name ?? name, GIVEN_TWICE);
      seen.add(field ? index : name);
      input.sawNul = false;
      const spelled = declared || !field ? ORDINARY : this.#inDialect(index, input, at);
      if (spelled === -1) return refuse(field?.name ?? name);
      if (spelled !== ORDINARY) continue;
      if (!field) {
        const fault = this.#nameFault(name);
        if (fault) return refuse(name, fault);
        if (this.#fields.length + added.length >= MAX_FIELDS) {
          return `The record would take the schema past ${MAX_FIELDS} fields. Nest such fields in an object, or pass --new-fields ignore.`;
        }
        added.push(inferred(name, declared ?? this.#typeOf(input, at)));
      } else if (declared) {
        const grows = index >= this.#given.length || mayWiden(field, this.#options);
        const type = grows ? joinTypes(field.type, declared) : field.type;
        if (type.kind !== field.type.kind) widened.set(index, { ...field, type });
      } else if (this.#widens(index) && !isNull(input, at)) {
        const type = joinTypes(field.type, this.#typeOf(input, at));
        if (type.kind !== field.type.kind) widened.set(index, { ...field, type });
      } else if (index < this.#given.length && readSlot(input, at, this.#slot(index), 0) < 0) return refuse(field.name);
      if (input.sawNul) holdsNul ??= field?.name ?? name;
    }
    const missing = this.#given.find((field, index) => !field.optional && !seen.has(index));
    if (missing) return refuse(missing.name, GAP_FAULTS[ABSENT]);
    if (widened.size === 0 && added.length === 0) return undefined;
    if (holdsNul !== undefined) return refuse(holdsNul, "holds a NUL character, which a table cannot store");
    for (const [index, field] of widened) this.#fields[index] = field;
    for (const field of added) {
      this.#fields.push(field);
      this.#names.add(field.name);
    }
    this.found = this.#fields;
  }

  #inDialect(index: number, input: Input, at: number): number {
    const field = this.#given[index];
    const read = field && !isNull(input, at) ? this.#options.dialect?.(field) : undefined;
    return read ? read(input, at, this.#slot(index).writer, 0) : ORDINARY;
  }

  #widens(index: number): boolean {
    const field = this.#given[index];
    return !field || (mayWiden(field, this.#options) && PLAIN_READERS.has(field.type.kind));
  }

  #slot(index: number): Slot {
    this.#slots[index] ??= slotOf(new ColumnWriter(this.#given[index]), unknownFault(this.#options, true));
    this.#slots[index].writer.reserve(1);
    return this.#slots[index];
  }

  #typeOf(input: Input, at: number): DataType {
    if (isNull(input, at)) return { kind: "null" };
    return (this.#probes.find(({ writer, read }) => read(input, at, writer, 0) >= 0) as Slot).writer.field.type;
  }

  #nameFault(name: string): string | undefined {
    if (name === CHANGE.name) return "cannot name a column: Onceflow keeps that name for itself";
    const limit = this.#options.maxNameBytes;
    if (limit === undefined) return undefined;
    if (name === "" || name.includes("\0")) return "cannot name a column: its name is empty or holds a NUL character";
    if (Buffer.byteLength(name) > limit) return `cannot name a column: its name is longer than ${limit} bytes`;
  }
}
