import { createHash } from "node:crypto";
import { uuidText } from "../spellings.ts";
import type { Attributes } from "./logical.ts";

/** A small count or length, as Avro writes it. */
function long(value: number): number[] {
  const bytes: number[] = [];
  let rest = 2 * value;
  for (; rest > 0x7f; rest >>= 7) bytes.push(0x80 | (rest & 0x7f));
  return [...bytes, rest];
}

const sized = (bytes: Uint8Array) => [...long(bytes.length), ...bytes];

/** The UUID that Java derives from a name, which stands in an array of UUIDs. */
export function uuidOf(text: Buffer): Buffer {
  const hash = createHash("md5").update(text).digest();
  hash[6] = (hash[6] & 0x0f) | 0x30;
  hash[8] = (hash[8] & 0x3f) | 0x80;
  return Buffer.from(uuidText(hash));
}

const typeOf = (schema: unknown) => (schema as Attributes).type ?? schema;

/** Each branch of a union with the bytes that choose it. Any other type is its own only branch. */
function branches(schema: unknown): [prefix: number[], schema: unknown][] {
  return Array.isArray(schema) ? schema.map((branch, i) => [long(i), branch]) : [[[], schema]];
}

function arrays(items: unknown, text: Buffer): number[][] {
  return branches(items).flatMap(([prefix, item]) => {
    const type = typeOf(item);
    if (type === "int" || type === "long") {
      return [[...long(text.length), ...[...text].flatMap((byte) => [...prefix, ...long(byte)]), 0]];
    }
    if (type !== "string" && type !== "bytes") return [];
    const isUuid = (item as Attributes)["connect.name"] === "io.debezium.data.Uuid";
    return [[...long(1), ...prefix, ...sized(isUuid ? uuidOf(text) : text), 0]];
  });
}

function encodings(schema: unknown, text: Buffer): number[][] {
  return branches(schema).flatMap(([prefix, branch]) => {
    const type = typeOf(branch);
    const { items, values } = branch as Attributes;
    let found: number[][] = [];
    if (type === "string" || type === "bytes") found = [sized(text)];
    else if (type === "array") found = arrays(items, text);
    else if (type === "map") found = encodings(values, text).map((value) => [...long(1), ...sized(text), ...value, 0]);
    return found.map((bytes) => [...prefix, ...bytes]);
  });
}

/** How Debezium writes its placeholder for an unchanged large column into a field of this type. */
export function placeholdersOf(schema: unknown, placeholder: string): Uint8Array[] {
  return encodings(schema, Buffer.from(placeholder)).map((bytes) => Uint8Array.from(bytes));
}
