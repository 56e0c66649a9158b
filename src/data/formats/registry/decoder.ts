import type { Refusal } from "../../errors.ts";
import type { Schema } from "../../types.ts";
import { ColumnWriter, finishColumns } from "../../writer.ts";
import type { Decoded } from "../format.ts";
import { AWAITS_SCHEMA, NO_FIELD, spanOf } from "../json/decoder.ts";
import { inEffect, type JsonOptions } from "../json/options.ts";
import { Survey } from "../json/survey.ts";
import { type Framed, HEADER_BYTES } from "./frames.ts";
import { gatheringReader } from "./strays.ts";
import { matchMembers, type RowReader, type RowType } from "./value.ts";
import { Wire } from "./wire.ts";

/** A producer's schema. It may have several types of row, among which each record chooses. */
export interface WriterSchema {
  /** The type of the record whose payload is at `at`. It leaves in `wire.start` what its reader takes as `at`. */
  choose(wire: Wire, at: number): RowType | -1;
}

/** What becomes of the records of one type. */
interface Course {
  readonly read: RowReader;
  /** Set if they are all refused. */
  readonly reason?: string;
  /** Whether the schema must grow first. `read` then only checks a record. */
  readonly grows?: boolean;
}

/** Reads Avro or Protobuf records into columns. */
export class BinaryDecoder {
  readonly #schema: Schema;
  readonly #options: JsonOptions;
  readonly #wire: Wire;
  /** Fields that are not wanted are read all the same, so that what a pipeline uses does not change what it refuses. */
  readonly #writers: readonly ColumnWriter[];
  readonly #wanted: readonly ColumnWriter[];
  readonly #courses = new WeakMap<RowType, Course>();
  /** Takes in the types that need a wider schema, in the order in which this batch has them. */
  #survey: Survey | undefined;
  readonly #surveyed = new Map<RowType, string>();

  constructor(schema: Schema, wanted: ReadonlySet<string>, given: JsonOptions) {
    const options = inEffect(given);
    this.#schema = schema;
    this.#options = options;
    this.#wire = new Wire(options);
    this.#writers = schema.map((field) => new ColumnWriter(field));
    this.#wanted = this.#writers.filter((writer) => wanted.has(writer.field.name));
  }

  decode(records: Framed<WriterSchema>): Decoded {
    const [first, last] = spanOf(records);
    const span = records.bytes.subarray(first, last);
    this.#wire.reserve(Wire.FIRST + span.length);
    this.#wire.bytes.set(span, Wire.FIRST);
    for (const writer of this.#writers) writer.reserve(records.count);
    const origins = new Uint32Array(records.count);
    const refused: Refusal[] = [];
    const length = this.#readAll(records, first - Wire.FIRST, origins, refused);
    const batch = { length, columns: finishColumns(this.#wanted, length), origins: origins.subarray(0, length) };
    const found = this.#survey?.found;
    this.#survey = undefined;
    this.#surveyed.clear();
    for (const writer of this.#writers) writer.reset();
    this.#wire.reset();
    return found ? { batch, refused, found } : { batch, refused };
  }

  #readAll(records: Framed<WriterSchema>, base: number, origins: Uint32Array, refused: Refusal[]): number {
    const { count, starts, ends, ids, schemas, refused: given } = records;
    const wire = this.#wire;
    let length = 0;
    let id = -1;
    let schema!: WriterSchema;
    let lastType: RowType | undefined;
    let course!: Course;
    for (let row = 0, next = 0; row < count; row++) {
      if (next < given.length && given[next].row === row) {
        refused.push(given[next++]);
        continue;
      }
      if (ids[row] !== id) {
        id = ids[row];
        schema = schemas.get(id) as WriterSchema;
      }
      const start = (starts[row] - base + HEADER_BYTES) | 0;
      wire.open(start, (ends[row] - base) | 0);
      const type = schema.choose(wire, start);
      if (type === -1) {
        refused.push({ row, reason: wire.reason() });
        continue;
      }
      const at = wire.start;
      if (type !== lastType) course = this.#course(type);
      lastType = type;
      const reason = course.reason ?? (course.read(wire, at, length) < 0 ? wire.reason() : undefined);
      if (reason === undefined && !course.grows) origins[length++] = row;
      else refused.push({ row, reason: reason ?? this.#grow(type) });
    }
    return length;
  }

  #course(type: RowType): Course {
    const course = this.#courses.get(type) ?? this.#plan(type);
    this.#courses.set(type, course);
    return course;
  }

  #plan(type: RowType): Course {
    const survey = new Survey(this.#schema, this.#options);
    const reason = this.#take(survey, type) ?? (this.#schema.length > 0 || survey.found ? undefined : NO_FIELD);
    if (reason !== undefined) return { read: () => -1, reason };
    const grows = survey.found !== undefined;
    const writers = grows ? [] : this.#writers;
    const strays = writers.find(({ field }) => field.name === this.#options.strays);
    const named = writers.filter((writer) => writer !== strays);
    const match = matchMembers(type.members, named, undefined);
    if (match.fault) return { read: match.fault };
    const read = strays ? gatheringReader(type, match, strays, this.#options) : type.reader(match, this.#options);
    return { read, grows };
  }

  #grow(type: RowType): string {
    this.#survey ??= new Survey(this.#schema, this.#options);
    const reason = this.#surveyed.get(type) ?? this.#take(this.#survey, type) ?? AWAITS_SCHEMA;
    this.#surveyed.set(type, reason);
    return reason;
  }

  #take(survey: Survey, { members }: RowType): string | undefined {
    const declared = members.map(({ name, value: { kind } }) => ({ name, at: -1, type: { kind } }));
    const { strays } = this.#options;
    if (strays === undefined) return survey.take(this.#wire, declared);
    // Every record fills the column of strays, and a member with that name is itself a stray.
    const others = declared.filter(({ name }) => name !== strays);
    return survey.take(this.#wire, [...others, { name: strays, at: -1, type: { kind: "null" } }]);
  }
}
