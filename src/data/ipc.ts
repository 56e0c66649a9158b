import { type Field as ArrowField, type Schema as ArrowSchema, Message } from "apache-arrow";
import { BufferRegion, FieldNode, RecordBatch } from "apache-arrow/ipc/metadata/message";
import { ABSENT_KEY, bitsOf, SCHEMA_KEY, toArrow, VERSION, VERSION_KEY } from "./arrow.ts";
import { bytesOfBits } from "./arrow-columns.ts";
import { ABSENT, type Batch, type Column, NULL, PRESENT } from "./batch.ts";
import { OnceflowError } from "./errors.ts";
import type { Field, Schema } from "./types.ts";
import { batchOf } from "./values.ts";
import { childFields, FIXED, VARIABLE } from "./writer.ts";

/*
 * An IPC stream of one batch. The library encodes the messages, and the columns are laid behind them as they are: its
 * own writer and reader spend longer on a batch's objects than a step does on its rows.
 */

export const ALIGNMENT = 8;
const PREFIX = 8;
const END = Uint8Array.of(255, 255, 255, 255, 0, 0, 0, 0);
const NONE = new Uint8Array(0);
const ZEROS = new Uint8Array(ALIGNMENT);
const SCHEMAS_KEPT = 32;

const padding = (size: number) => -size & (ALIGNMENT - 1);
const hasOffsets = ({ type: { kind } }: Field) => kind === "list" || VARIABLE.has(kind);
const hasValues = ({ type: { kind } }: Field) => !!FIXED[kind] || VARIABLE.has(kind);

/** Most batches have the schema of one that came just before. */
function recent<Value>() {
  const known = new Map<string, Value>();
  return (key: string, make: () => Value): Value => {
    const value = known.get(key) ?? make();
    if (known.size >= SCHEMAS_KEPT && !known.has(key)) known.clear();
    known.set(key, value);
    return value;
  };
}

const encodedSchema = recent<Uint8Array>();
const decodedSchema = recent<{ schema: Schema; fields: readonly ArrowField[] }>();

function framed(message: Message): Uint8Array {
  const encoded = Message.encode(message);
  const bytes = new Uint8Array(PREFIX + encoded.length + padding(encoded.length));
  bytes.set(END);
  new DataView(bytes.buffer).setInt32(4, bytes.length - PREFIX, true);
  bytes.set(encoded, PREFIX);
  return bytes;
}

/** The parts of a stream of the rows, with their schema and which are absent. They share the columns' memory. */
export function ipcParts(schema: Schema, batch: Batch): Uint8Array[] {
  const nodes: FieldNode[] = [];
  const regions: BufferRegion[] = [];
  const body: Uint8Array[] = [];
  let [size, gapped, absent] = [0, "", false];
  const add = ({ buffer, byteOffset, byteLength }: ArrayBufferView) => {
    regions.push(new BufferRegion(size, byteLength));
    body.push(new Uint8Array(buffer, byteOffset, byteLength), ZEROS.subarray(0, padding(byteLength)));
    size += byteLength + padding(byteLength);
  };
  const visit = (field: Field, { gaps, offsets, values, children = [] }: Column, length: number) => {
    const { kind } = field.type;
    let missing = kind === "null" ? length : 0;
    if (gaps && kind !== "null") for (let row = 0; row < length; row++) if (gaps[row] !== PRESENT) missing++;
    nodes.push(new FieldNode(length, missing));
    gapped += gaps ? "1" : "0";
    absent ||= !!gaps?.includes(ABSENT);
    if (kind === "null") return;
    const inner = offsets ? offsets[length] : length;
    add(gaps && missing > 0 ? bitsOf(gaps, length, PRESENT) : NONE);
    if (hasOffsets(field)) add(offsets?.subarray(0, length + 1) ?? NONE);
    if (kind === "bool") add(bitsOf(values as Uint8Array, length, 1));
    else if (hasValues(field)) add(values?.subarray(0, inner) ?? NONE);
    for (const [i, child] of childFields(field.type).entries()) visit(child, children[i], inner);
  };
  for (const [i, field] of schema.entries()) visit(field, batch.columns[i], batch.length);
  const describe = () => framed(Message.from(toArrow(schema, batch).schema));
  // Which rows are absent is told in the schema's message.
  const described = absent ? describe() : encodedSchema(gapped + JSON.stringify(schema), describe);
  return [described, framed(Message.from(new RecordBatch(batch.length, nodes, regions, null), size)), ...body, END];
}

function unreadable(): OnceflowError {
  return new OnceflowError(
    "fatal",
    "UNKNOWN_FORMAT",
    "Stored rows are in a format that this version of Onceflow cannot read.",
  );
}

function describedIn(message: Uint8Array) {
  const { metadata, fields } = Message.decode(message).header() as ArrowSchema;
  if (metadata.get(VERSION_KEY) !== VERSION) throw unreadable();
  return { schema: JSON.parse(metadata.get(SCHEMA_KEY) as string) as Schema, fields };
}

/** Undefined if all rows are present. With no bits for `present`, none is. */
function gapsOf({ length, nullCount }: FieldNode, present: Uint8Array, described: ArrowField): Uint8Array | undefined {
  if (nullCount === 0) return undefined;
  const absent = Buffer.from(described.metadata.get(ABSENT_KEY) ?? "", "base64");
  const isSet = (bits: Uint8Array, row: number) => row >> 3 < bits.length && (bits[row >> 3] >> (row & 7)) & 1;
  const gaps = new Uint8Array(length);
  for (let row = 0; row < length; row++) gaps[row] = isSet(present, row) ? PRESENT : isSet(absent, row) ? ABSENT : NULL;
  return gaps;
}

/** Reads what `ipcParts` gave. The columns may share memory with the bytes. */
export function fromIpc(given: Uint8Array): { schema: Schema; batch: Batch } {
  const { buffer, byteOffset, length: size } = given.byteOffset % ALIGNMENT === 0 ? given : new Uint8Array(given);
  const bytes = Buffer.from(buffer, byteOffset, size);
  let at = 0;
  const next = () => {
    const start = at + PREFIX;
    at = start + bytes.readInt32LE(at + 4);
    return bytes.subarray(start, at);
  };
  const first = next();
  const { schema, fields } = decodedSchema(first.toString("latin1"), () => describedIn(first));
  const second = next();
  const message = second.length > 0 ? Message.decode(second) : undefined;
  if (at + (message ? message.bodyLength + END.length : 0) !== size) throw unreadable();
  const header = message?.header() as RecordBatch | undefined;
  if (!header?.length) return { schema, batch: batchOf(schema, []) };

  let [node, region] = [0, 0];
  const take = <Values>(
    Type: { new (...given: [ArrayBuffer, number, number]): Values; BYTES_PER_ELEMENT: number },
    most = Infinity,
  ) => {
    const { offset, length } = header.buffers[region++];
    if (at + offset + length > size) throw unreadable();
    return new Type(buffer as ArrayBuffer, byteOffset + at + offset, Math.min(most, length / Type.BYTES_PER_ELEMENT));
  };
  const read = (field: Field, described: ArrowField): Column => {
    const { kind } = field.type;
    const counts = header.nodes[node++];
    const { length } = counts;
    const gaps = gapsOf(counts, kind === "null" ? NONE : take(Uint8Array), described);
    const stored = hasOffsets(field) ? take(Int32Array, length + 1) : undefined;
    // Arrow need store no offsets for no rows.
    const offsets = stored?.length === 0 ? new Int32Array(1) : stored;
    if (kind === "list" || kind === "record")
      return {
        gaps,
        offsets,
        children: childFields(field.type).map((child, i) => read(child, described.type.children[i])),
      };
    if (kind === "bool") return { gaps, values: bytesOfBits(take(Uint8Array), length) };
    const Type = (FIXED[kind] ?? Uint8Array) as Uint8ArrayConstructor;
    return { gaps, offsets, values: hasValues(field) ? take(Type, offsets ? offsets[length] : length) : undefined };
  };
  return { schema, batch: { length: header.length, columns: schema.map((field, i) => read(field, fields[i])) } };
}
