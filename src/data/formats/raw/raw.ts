import { NULL, PRESENT } from "../../batch.ts";
import { badOption, type Refusal } from "../../errors.ts";
import { type Field, MAX_RECORD_BYTES } from "../../types.ts";
import { ColumnWriter, finishColumns } from "../../writer.ts";
import { type Decoded, type Format, type Records, TOMBSTONE } from "../format.ts";
import { spanOf, TOO_LARGE } from "../json/decoder.ts";
import { appendRun, checkText } from "../registry/append.ts";
import { Wire } from "../registry/wire.ts";

export interface RawOptions<Name extends string, Tombstones extends boolean = boolean> {
  /** The name of the one field. The default is `value`. */
  readonly field?: Name;
  /** Reads a tombstone as null. Without it a tombstone is refused. */
  readonly tombstones?: Tombstones;
}

type RawRow<Name extends string, Value, Tombstones> = Record<Name, Tombstones extends true ? Value | null : Value>;

function decode(records: Records, wire: Wire, writer: ColumnWriter, wanted: boolean): Decoded {
  const { count, starts, ends, refused: given = [] } = records;
  const [first, last] = spanOf(records);
  const span = records.bytes.subarray(first, last);
  wire.reserve(span.length);
  wire.bytes.set(span);
  writer.reserve(count);
  const isText = writer.field.type.kind === "string";
  const flags = records.keys?.flags;
  const origins = new Uint32Array(count);
  const refused: Refusal[] = [];
  let length = 0;
  for (let row = 0, next = 0; row < count; row++) {
    const start = starts[row] - first;
    const end = ends[row] - first;
    if (next < given.length && given[next].row === row) refused.push(given[next++]);
    else if (end - start > MAX_RECORD_BYTES) refused.push({ row, reason: TOO_LARGE });
    else if (isText && checkText(wire, start, end) < 0) {
      refused.push({ row, reason: "The record is not valid UTF-8. Pass --format bytes to store it as it is." });
    } else if (flags !== undefined && flags[row] & TOMBSTONE) {
      writer.gap(length, NULL);
      origins[length++] = row;
    } else {
      writer.gaps[length] = PRESENT;
      writer.offsets[length + 1] = writer.offsets[length];
      appendRun(wire, start, end, writer, length);
      origins[length++] = row;
    }
  }
  const columns = finishColumns(wanted ? [writer] : [], length);
  writer.reset();
  wire.reset();
  return { batch: { length, columns, origins: origins.subarray(0, length) }, refused };
}

function raw<Row>(
  kind: "bytes" | "string",
  { field: name = "value", tombstones = false }: RawOptions<string>,
): Format<Row> {
  if (typeof name !== "string" || name === "") {
    throw badOption("The option field must be a name.");
  }
  const field: Field = { name, type: { kind }, nullable: tombstones, optional: false };
  return {
    schema: [field],
    keyed: tombstones,
    decoder(wanted) {
      const [wire, writer] = [new Wire({}), new ColumnWriter(field)];
      return (records) => decode(records, wire, writer, wanted.length > 0);
    },
  };
}

/** Records as they are, each in one field of bytes. */
export function bytes<const Name extends string = "value", Tombstones extends boolean = false>(
  options: RawOptions<Name, Tombstones> = {},
) {
  return raw<RawRow<Name, Uint8Array, Tombstones>>("bytes", options);
}

/** Records that are UTF-8, each in one string field. */
export function text<const Name extends string = "value", Tombstones extends boolean = false>(
  options: RawOptions<Name, Tombstones> = {},
) {
  return raw<RawRow<Name, string, Tombstones>>("string", options);
}
