import type { Schema } from "../../types.ts";
import type { JsonOptions } from "../json/options.ts";
import { BinaryDecoder, type WriterSchema } from "../registry/decoder.ts";
import { framedDecoder } from "../registry/frames.ts";
import { bytesValue } from "../registry/scalars.ts";
import { type Registry, Schemas } from "../registry/schemas.ts";
import { NULL_VALUE, type RowType, type Value } from "../registry/value.ts";
import { run, type Scan } from "../registry/wire.ts";
import { AvroRecord, rowReader } from "./record.ts";
import { AvroTypes } from "./schema.ts";
import { isUnion, scanChoice } from "./values.ts";

export interface AvroRowOptions {
  /** The names that lead to a nested record, such as `["after"]`. That record is then the row. */
  readonly path?: readonly string[];
  /** The field for a value that is not a record, such as a key that is one string. The default is `value`. */
  readonly field?: string;
  /** Text that stands for a value which was not sent, such as `__debezium_unavailable_value`. Its field is absent. */
  readonly unavailable?: string;
  /** If given, that text refuses its record instead, with this as the rest of a sentence about its field. */
  readonly unavailableFault?: string;
}

type Options = JsonOptions & AvroRowOptions;
type Choose = WriterSchema["choose"];

const atEnd: Scan = (wire, at) =>
  at === wire.end
    ? at
    : wire.fail("has bytes after its last field, so it was not written with the schema that it names");

/** Passes these members of a record, and goes on with `next`. */
function skipping(members: AvroRecord["members"], next: Scan): Scan {
  if (members.length === 0) return next;
  const record = new AvroRecord();
  record.members.push(...members);
  return (wire, at) => {
    const end = record.skip(wire, at);
    return end < 0 ? -1 : next(wire, end);
  };
}

/** Finds the row within a value. `rest` passes all that follows the value. */
function chooser(value: Value, path: readonly string[], rest: Scan, options: Options): Choose {
  const place = options.path?.join(".");
  if (isUnion(value) && (path.length > 0 || value.plain.some((branch) => branch instanceof AvroRecord))) {
    const branches = value.plain.map((branch) => chooser(branch, path, rest, options));
    return (wire, at) => {
      const next = scanChoice(wire, at, branches.length);
      return next < 0 ? -1 : branches[wire.low](wire, next);
    };
  }
  if (value === NULL_VALUE)
    return (wire) => wire.fail(place ? `has null in place of ${JSON.stringify(place)}` : "is null");
  const members = value instanceof AvroRecord ? value.members : [{ name: options.field ?? "value", value }];
  if (path.length > 0) {
    const index = value instanceof AvroRecord ? members.findIndex(({ name }) => name === path[0]) : -1;
    if (index < 0) return (wire) => wire.fail(`has no field ${JSON.stringify(place)}`);
    const before = skipping(members.slice(0, index), (_, at) => at);
    const inner = chooser(members[index].value, path.slice(1), skipping(members.slice(index + 1), rest), options);
    return (wire, at) => {
      const next = before(wire, at);
      return next < 0 ? -1 : inner(wire, next);
    };
  }
  const type: RowType = {
    members,
    reader(match) {
      const read = rowReader(members, match, options);
      return (wire, at, row) => {
        const end = read(wire, at, row);
        return end < 0 ? -1 : rest(wire, end);
      };
    },
  };
  return (wire, at) => {
    wire.start = at;
    return type;
  };
}

function compile(text: string, references: readonly string[], options: Options): WriterSchema {
  const types = new AvroTypes(options.unavailable);
  for (const reference of references) types.parse(JSON.parse(reference));
  const schema = JSON.parse(text);
  const value = types.parse(schema);
  // Confluent's serializers write a schema of bytes alone with no length.
  return { choose: chooser(schema === "bytes" ? BARE_BYTES : value, options.path ?? [], atEnd, options) };
}

const BARE_BYTES = bytesValue((wire, at) => run(wire, at, wire.end - at));

export function decoder(schema: Schema, wanted: Set<string>, options: Options, registry: Registry) {
  const binary = new BinaryDecoder(schema, wanted, options);
  const schemas = new Schemas(registry, "AVRO", (text, references) => compile(text, references, options));
  return framedDecoder(schemas, (records) => binary.decode(records));
}
