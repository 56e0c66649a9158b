import { badOption, invariant, OnceflowError } from "../../errors.ts";
import { zoneOf } from "../../read/zone.ts";
import { schemaOf, type Type } from "../../t.ts";
import type { Schema } from "../../types.ts";
import type { Format } from "../format.ts";
import { JsonDecoder } from "./decoder.ts";
import type { JsonOptions } from "./options.ts";

export type { JsonOptions };

const CHOICES = {
  newFields: ["ignore", "refuse", "add"],
  epochUnit: ["s", "ms", "us", "ns"],
  dateFormat: ["dmy", "mdy", "ymd"],
};

export function checkOptions(schema: Schema, options: JsonOptions): void {
  for (const [name, choices] of Object.entries(CHOICES)) {
    const value = options[name as keyof typeof CHOICES];
    if (value === undefined || choices.includes(value)) continue;
    throw badOption(`The option ${name} must be one of ${choices.join(", ")}.`);
  }
  if (options.timeZone !== undefined) zoneOf(options.timeZone);
  const names = new Set(Object.keys(options.reserved ?? {}));
  for (const { name } of schema) {
    if (names.has(name)) throw new OnceflowError("usage", "BAD_TYPE", `Two fields are named ${JSON.stringify(name)}.`);
    names.add(name);
  }
}

/** Records that are JSON objects with the fields of a `t.record`. */
export function json<Row extends object>(type: Type<Row>, options?: JsonOptions): Format<Row>;
export function json(schema: Schema, options?: JsonOptions): Format<Record<string, unknown>>;
export function json(type: Type | Schema, options: JsonOptions = {}): Format {
  const schema = schemaOf(type);
  checkOptions(schema, options);
  return {
    schema,
    family: { encoding: "json", options, make: json },
    decoder(wanted) {
      const names = new Set(wanted);
      invariant(schema.filter(({ name }) => names.has(name)).length === wanted.length, "a wanted field is unknown");
      const decoder = new JsonDecoder(schema, names, options);
      return (records) => decoder.decode(records);
    },
  };
}
