import { isUtf8 } from "node:buffer";
import type { Refusal } from "../../errors.ts";
import { widen } from "../../infer.ts";
import { rowsWhere } from "../../patch.ts";
import { skipString } from "../../read/syntax.ts";
import type { Field, Schema } from "../../types.ts";
import { ColumnWriter } from "../../writer.ts";
import { ConnectRows } from "../connect/rows.ts";
import { ConnectScanner, PAYLOAD } from "../connect/scanner.ts";
import type { Decoded, Format, Keys, Records } from "../format.ts";
import { type JsonOptions, json } from "../json/json.ts";
import { blank, type Decoder, decodeRows, merged, type PartDecoder, refusing, wholeDecoder } from "../parts.ts";
import { appendByte, appendQuoted, appendRun, appendText } from "../registry/append.ts";
import { HEADER_BYTES } from "../registry/frames.ts";
import { Wire } from "../registry/wire.ts";

const NOT_A_RECORD = "The message key is not a JSON object or a record, so it cannot fill the fields of the row's key.";
const NOT_TEXT = "The message key is binary, so its value is unknown. Send keys as text, as JSON or with a schema.";

/** What a key is. */
const BARE = 0;
const OBJECT = 1;
const FRAMED = 2;

/** The rules for values, and none of those for a row's fields: a key's other fields are passed over. */
export function keyOptions(options: JsonOptions, fields: Schema): JsonOptions {
  const untyped = fields.some(({ type }) => type.kind === "null");
  return { ...options, newFields: "ignore", widen: untyped, reserved: undefined, strays: undefined };
}

/** Puts a key in an object. Text that is a JSON string is taken as one, since JSON serializers write it so. */
function appendBare(wire: Wire, key: Uint8Array, field: Field, writer: ColumnWriter, row: number): boolean {
  const isBytes = field.type.kind === "bytes";
  if (!isBytes && (key.some((byte) => byte < 0x20) || !isUtf8(key))) return false;
  appendText(writer, row, `{${JSON.stringify(field.name)}:`);
  wire.reserve(key.length);
  wire.bytes.set(key);
  wire.bytes[key.length] = 0;
  if (isBytes) appendText(writer, row, `"${Buffer.from(key).toString("base64")}"`);
  else if (key[0] === 0x22 && skipString(wire, 0) === key.length) appendRun(wire, 0, key.length, writer, row);
  else appendQuoted(wire, 0, key.length, writer, row);
  appendByte(writer, row, 0x7d);
  return true;
}

/** Reads keys that are one value each. */
function bareDecoder(field: Field, options: JsonOptions): Decoder {
  const decode = wholeDecoder(json([field], { ...options, dialect: undefined }));
  const wire = new Wire({});
  const writer = new ColumnWriter({ ...field, type: { kind: "json" } });
  return ({ count, bytes, starts, ends, positions }) => {
    const refused: Refusal[] = [];
    writer.reserve(count);
    for (let row = 0; row < count; row++) {
      writer.offsets[row + 1] = writer.offsets[row];
      const key = bytes.subarray(starts[row], ends[row]);
      if (!appendBare(wire, key, field, writer, row)) refused.push({ row, reason: NOT_TEXT });
    }
    const offsets = new Uint32Array(writer.offsets.buffer, 0, count + 1);
    return decode({ count, bytes: writer.bytes, starts: offsets, ends: offsets.subarray(1), positions, refused });
  };
}

function aboutKey({ row, reason }: Refusal): Refusal {
  return {
    row,
    reason: reason.replace(/^The record/, "The message key").replace(/^Field/, "In the message key, field"),
  };
}

/** Reads message keys into these fields of a format. `more` overrides the options for keys. */
export function keyDecoder({ family, schema }: Format, fields: Schema, more: JsonOptions): PartDecoder {
  const options = { ...keyOptions(family?.options ?? {}, fields), ...more };
  const only = fields.length === 1 ? fields[0] : undefined;
  const binary = family?.encoding === "avro" || family?.encoding === "protobuf";
  const recordOptions = { ...options, path: undefined, field: only?.name ?? "" };
  const framed = binary ? wholeDecoder(family.make(fields, recordOptions)) : undefined;
  const bare = only && bareDecoder(only, options);
  const objects = new ConnectRows(fields, options, undefined);
  const scanner = new ConnectScanner(false);

  async function read(records: Records, rows: Uint32Array): Promise<Decoded[]> {
    const { bytes, count } = records;
    const keys = records.keys as Keys;
    const spans = { starts: keys.starts.slice(), ends: keys.ends.slice() };
    const kinds = new Uint8Array(count);
    for (const row of rows) {
      const hasHeader = bytes[spans.starts[row]] === 0 && spans.ends[row] - spans.starts[row] > HEADER_BYTES;
      if (hasHeader && family?.encoding === "json-schema") spans.starts[row] += HEADER_BYTES;
      if (hasHeader && framed) kinds[row] = FRAMED;
      else if (bytes[spans.starts[row]] === 0x7b && spans.ends[row] > spans.starts[row]) kinds[row] = OBJECT;
    }
    const ofKind = (kind: number) => rowsWhere(rows.length, (i) => kinds[rows[i]] === kind).map((i) => rows[i]);
    const scanned = scanner.scan(bytes, spans, ofKind(OBJECT), count);
    // What only begins like JSON is text, and so is a schema's payload that is no object.
    for (const { row } of scanned.refused) kinds[row] = BARE;
    const payloads = scanned.spans[PAYLOAD];
    for (const row of ofKind(OBJECT)) {
      spans.starts[row] = payloads.starts[row];
      spans.ends[row] = payloads.ends[row];
      if (bytes[spans.starts[row]] !== 0x7b) kinds[row] = BARE;
    }
    const others = ofKind(BARE);
    const unread = () => Array.from(others, (row) => ({ row, reason: NOT_A_RECORD }));
    return [
      await objects.read(records, ofKind(OBJECT), spans, scanned.schemas),
      bare ? await decodeRows(bare, records, others, spans) : refusing(fields, unread()),
      ...(framed ? [await decodeRows(framed, records, ofKind(FRAMED), spans)] : []),
    ];
  }

  return async (records, rows) => {
    if (rows.length === 0) return blank(fields, rows);
    const { batch, refused, found } = merged(await read(records, rows), records.count);
    const whole = found && (fields.length > 0 ? widen(schema, found) : found);
    return { batch, refused: refused.map(aboutKey), found: whole };
  };
}
