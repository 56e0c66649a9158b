import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Format } from "../../src/data/formats/format.ts";
import type { Schema } from "../../src/data/types.ts";
import { rowsOf } from "../../src/data/values.ts";
import { type Line, recordsOf } from "../data/records.ts";
import type { Row } from "../support/database.ts";
import { scratchFolder } from "../support/scratch.ts";

/** Reads batches with one decoder. Each record gives its row, or the reason why it was refused. */
export function readerOf(format: Format) {
  const decode = format.decoder(format.schema.map(({ name }) => name));
  return async (lines: readonly Line[]) => {
    const { batch, refused, found } = await decode(recordsOf(lines));
    const results: (Row | string)[] = [];
    for (const [i, row] of rowsOf(format.schema, batch).entries()) results[batch.origins[i]] = row;
    for (const { row, reason } of refused) results[row] = reason;
    return { results, found };
  };
}

export async function read(format: Format, lines: readonly Line[]): Promise<(Row | string)[]> {
  return (await readerOf(format)(lines)).results;
}

/** Reads as `load` does into a new table: it plans again for as long as the schema grows. */
export async function infer(
  make: (schema: Schema, options: object) => Format,
  lines: readonly Line[],
  from: Schema = [],
) {
  const { results, found } = await readerOf(make(from, { newFields: "add", widen: true }))(lines);
  if (found) return infer(make, lines, found);
  return { results, schema: from, kinds: Object.fromEntries(from.map(({ name, type }) => [name, type.kind])) };
}

const AVRO_WRITER = `
import avro.io, avro.schema, io, json, sys, warnings
from datetime import *
from decimal import Decimal
warnings.simplefilter("ignore")
schema, values = json.load(sys.stdin)
writer = avro.io.DatumWriter(avro.schema.parse(json.dumps(schema)))
for value in values:
    out = io.BytesIO()
    writer.write(eval(value), avro.io.BinaryEncoder(out))
    print(out.getvalue().hex())`;

/** Python expressions as Apache Avro's own library encodes them. Debian installs it for the system's Python. */
export function apacheAvro(schema: unknown, ...values: string[]): Buffer[] {
  const lines = execFileSync("/usr/bin/python3", ["-c", AVRO_WRITER], { input: JSON.stringify([schema, values]) });
  return String(lines)
    .split("\n", values.length)
    .map((hex) => Buffer.from(hex, "hex"));
}

/** Encodes messages in text format with Google's `protoc`. The types are in the first file. */
export function protoc(files: Record<string, string>): (type: string, text: string) => Buffer {
  const cwd = scratchFolder();
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
  return (type, input) =>
    execFileSync("protoc", [`--encode=${type}`, Object.keys(files)[0]], { cwd, input, stdio: "pipe" });
}

export const record = (name: string, fields: Record<string, unknown>, more: object = {}) => ({
  type: "record",
  name,
  fields: Object.entries(fields).map(([name, type]) => ({ name, type })),
  ...more,
});

export const micros = (iso: string, extra = 0n) => BigInt(Date.parse(iso)) * 1000n + extra;
