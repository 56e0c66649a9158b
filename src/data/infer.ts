import { isDeepStrictEqual } from "node:util";
import type { DataType, Field, Schema } from "./types.ts";

/** The most fields that inference gives a schema. */
export const MAX_FIELDS = 1000;

/** Within a chain, each kind holds all values of those before it. */
const CHAINS: readonly (readonly string[])[] = [
  ["int32", "int64", "decimal"],
  ["float32", "float64"],
];

const isNested = ({ kind }: DataType) => kind === "json" || kind === "list" || kind === "record";

/** The narrowest type that holds the values of both without loss. The order of joining does not matter. */
export function joinTypes(a: DataType, b: DataType): DataType {
  if (b.kind === "null" || isDeepStrictEqual(a, b)) return a;
  if (a.kind === "null") return b;
  if (isNested(a) || isNested(b)) return { kind: "json" };
  const chain = CHAINS.find((kinds) => kinds.includes(a.kind) && kinds.includes(b.kind));
  if (!chain) return { kind: "string" };
  return chain.indexOf(a.kind) > chain.indexOf(b.kind) ? a : b;
}

function joinFields(a: Field, b: Field | undefined): Field {
  if (!b) return { ...a, optional: true };
  const type = joinTypes(a.type, b.type);
  return { ...a, type, nullable: a.nullable || b.nullable, optional: a.optional || b.optional };
}

/** The schema that fits the rows of both. Fields are joined by exact name, and keep the order in which they were seen. */
export function widen(a: Schema, b: Schema): Schema {
  const others = new Map(b.map((field) => [field.name, field]));
  const joined = a.map((field) => joinFields(field, others.get(field.name)));
  for (const { name } of a) others.delete(name);
  return [...joined, ...[...others.values()].map((field) => joinFields(field, undefined))];
}
