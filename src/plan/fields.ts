import { OnceflowError } from "../data/errors.ts";
import type { DataType, Field, Schema } from "../data/types.ts";

/** The error for a program that cannot run. */
export function misuse(message: string): OnceflowError {
  return new OnceflowError("usage", "BAD_PIPELINE", message);
}

/** Starts the names of the planner's own fields. Unicode reserves it for such use, and no user's field may start so. */
export const HIDDEN = "\uFDD0";

/** Starts the names of the fields that lead a child back to its parent. */
export const PATH = `${HIDDEN}#`;

export function isHidden(name: string): boolean {
  return name.startsWith(HIDDEN);
}

export function namesOf(schema: Schema): string[] {
  return schema.map((field) => field.name);
}

export function visible(schema: Schema): Schema {
  return schema.filter((field) => !isHidden(field.name));
}

/** Names for a message. */
export function listed(names: readonly string[]): string {
  return names.map((name) => JSON.stringify(name)).join(", ") || "none";
}

/** The place of a field's column. Throws a usage error if there is no such field. */
export function indexOf(schema: Schema, name: string): number {
  const index = schema.findIndex((field) => field.name === name);
  if (index >= 0) return index;
  throw misuse(`There is no field ${JSON.stringify(name)} here. The fields are: ${listed(namesOf(visible(schema)))}.`);
}

/** Throws a usage error if there is no such field. */
export function fieldOf(schema: Schema, name: string): Field {
  return schema[indexOf(schema, name)];
}

/** Replaces the fields of the same names where they stand, and puts the others at the end. */
export function withFields(schema: Schema, added: Schema): Schema {
  const fields = new Map(schema.map((field) => [field.name, field]));
  for (const field of added) fields.set(field.name, field);
  return [...fields.values()];
}

/** The first name that comes twice. */
export function repeated(names: readonly string[]): string | undefined {
  const seen = new Set<string>();
  return names.find((name) => seen.size === seen.add(name).size);
}

/** A type in words, which are equal for equal types. */
export function typeText(type: DataType): string {
  const inner = (field: Field) => `${typeText(field.type)}${field.nullable ? " | null" : ""}`;
  if (type.kind === "list") return `list(${inner(type.item)}${type.item.optional ? " | absent" : ""})`;
  if (type.kind !== "record") return type.kind;
  return `record(${type.fields.map((field) => `${field.name}${field.optional ? "?" : ""}: ${inner(field)}`).join(", ")})`;
}

/** An object that maps names to names, as `method` was given it. */
export function namePairs(method: string, names: object): Map<string, string> {
  const pairs = Object.entries(names ?? {}).filter(([, name]) => name !== undefined);
  if (pairs.every(([, name]) => typeof name === "string" && !isHidden(name))) return new Map(pairs);
  throw misuse(`${method} takes an object whose keys and values are field names.`);
}
