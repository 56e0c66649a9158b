import { ABSENT, NULL } from "../../batch.ts";
import { Input } from "../../read/input.ts";
import { Names, UNKNOWN } from "../../read/names.ts";
import { slotOf } from "../../read/nested.ts";
import { GIVEN_TWICE } from "../../read/object.ts";
import { readSlot } from "../../read/slot.ts";
import type { ScalarKind } from "../../types.ts";
import { ColumnWriter, GAP_FAULTS } from "../../writer.ts";
import { type JsonOptions, unknownFault } from "../json/options.ts";
import { appendText, fromStart } from "./append.ts";
import type { Read, Scan, Wire } from "./wire.ts";

/** A type in a producer's schema: how its encoded values are read. */
export interface Value {
  /** The kind of the field that it adds to a schema. Nested values are `json`. */
  readonly kind: ScalarKind;
  /** Passes a value that has no field. */
  readonly skip: Scan;
  /** Appends the value to a row as JSON. */
  readonly json: Read;
  /** A reader that fills this column with no JSON in between, if there is one. */
  direct?(writer: ColumnWriter, options: JsonOptions): Read | undefined;
}

export interface Member {
  readonly name: string;
  readonly value: Value;
}

/** Reads a record into the same row of sibling columns. Gives a negative number after `Input.fail`. */
export type RowReader = (wire: Wire, at: number, row: number) => number;

/** A record type that can be a whole row. */
export interface RowType {
  readonly members: readonly Member[];
  reader(match: Match, options: JsonOptions): RowReader;
}

export function scratchWriter(kind: ScalarKind): ColumnWriter {
  const writer = new ColumnWriter({ name: "", type: { kind }, nullable: true, optional: true });
  writer.reserve(1);
  return writer;
}

/** Holds a value on its way to a column of another type. Readers are synchronous, so one serves them all. */
const passing = scratchWriter("json");
const LARGE_VALUE = 2 ** 20;

/** Reads JSON text with the value rules, as a cast does, so that they are the same in every format. */
export function throughJson(json: Read, target: ColumnWriter, options: JsonOptions): Read {
  const slot = slotOf(target, unknownFault(options, true));
  const input = new Input(options);
  const render = fromStart(json);
  return (wire, at, _, row) => {
    const end = render(wire, at, passing, 0);
    if (end < 0) return -1;
    const size = passing.offsets[1];
    input.reserve(size);
    for (let i = 0; i < size; i += 4) input.view.setInt32(i, passing.view.getInt32(i, true), true);
    input.bytes[size] = 0;
    input.depth = wire.depth;
    const after = readSlot(input, 0, slot, row);
    input.reset();
    if (size > LARGE_VALUE) {
      passing.reset();
      passing.reserve(1);
    }
    return after < 0 ? wire.failLike(input) : end;
  };
}

/** The reader of a value into a column. Its caller has marked the row as present. */
export function bind(value: Value, writer: ColumnWriter, options: JsonOptions): Read {
  return value.direct?.(writer, options) ?? throughJson(value.json, writer, options);
}

/** A value that takes no bytes. */
export function constant(kind: ScalarKind, json: string): Value {
  return {
    kind,
    skip: (_, at) => at,
    json(_, at, writer, row) {
      appendText(writer, row, json);
      return at;
    },
  };
}

export function gapReader(gap: number): Read {
  return (_, at, writer, row) => {
    writer.gap(row, gap);
    return at;
  };
}

export const NULL_VALUE: Value = {
  ...constant("null", "null"),
  direct: (writer) => (writer.field.nullable ? gapReader(NULL) : undefined),
};

/** Which column each member of a record fills. */
export interface Match {
  /** Undefined for a member that is passed over. */
  readonly targets: readonly (ColumnWriter | undefined)[];
  /** The columns that no member fills. */
  readonly absent: readonly ColumnWriter[];
  /** Set if no record of this type fits. */
  readonly fault?: (wire: Wire) => -1;
}

/** Matches by the rules for JSON keys. `unknown` is the fault of a member with no column, if it is one. */
export function matchMembers(
  members: readonly Member[],
  writers: readonly ColumnWriter[],
  unknown: string | undefined,
): Match {
  const names = new Names(writers.map((writer) => writer.field.name));
  const taken = names.taken(members);
  const filled = new Set<ColumnWriter>();
  const faults: [name: string, fault: string][] = [];
  const targets = members.map(({ name }) => {
    const index = names.find(name, taken);
    if (index === UNKNOWN) return void (unknown && faults.push([name, unknown]));
    if (filled.has(writers[index])) faults.push([writers[index].field.name, GIVEN_TWICE]);
    filled.add(writers[index]);
    return writers[index];
  });
  const absent = writers.filter((writer) => !filled.has(writer));
  for (const { field } of absent) if (!field.optional) faults.push([field.name, GAP_FAULTS[ABSENT]]);
  if (faults.length === 0) return { targets, absent };
  const [name, fault] = faults[0];
  return { targets, absent, fault: (wire) => (wire.fail(fault) && wire.within(name)) as -1 };
}

/** The reader of a nested record into a `record` column. */
export function recordReader(type: RowType, writer: ColumnWriter, options: JsonOptions): Read | undefined {
  if (writer.field.type.kind !== "record") return undefined;
  const match = matchMembers(type.members, writer.children, unknownFault(options, true));
  const read = match.fault ?? type.reader(match, options);
  return (wire, at, _, row) => read(wire, at, row);
}

/** The reader of a nested value into a column that takes its JSON as it is. */
export function asJson(json: Read, { field }: ColumnWriter): Read | undefined {
  return field.type.kind === "json" ? fromStart(json) : undefined;
}
