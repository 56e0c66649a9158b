import type { Reader } from "../../read/input.ts";
import type { Field, ValueOptions } from "../../types.ts";

/** What a dialect's reader gives for a value that the usual rules are to read. */
export const ORDINARY = -2;

export interface JsonOptions extends ValueOptions {
  /** What to do with a field that the schema lacks. The default is `ignore`. */
  readonly newFields?: "ignore" | "refuse" | "add";
  /** Widen a field's type for a value that it cannot hold as sent, instead of converting or refusing the value. */
  readonly widen?: boolean;
  /** Refuse a record that would add a field whose name is empty, holds a NUL or is longer than this in UTF-8. */
  readonly maxNameBytes?: number;
  /** Names that are taken by something else, each with the reason for refusing a record that has such a field. */
  readonly reserved?: Readonly<Record<string, string>>;
  /** A `json` field of the schema. It gets an object of the members that match no field, whatever `newFields` says. */
  readonly strays?: string;
  /** For the authors of formats: a field's reader for the values that a producer spells in a way of its own. */
  readonly dialect?: (field: Field) => Reader | undefined;
}

/** The options as they apply: where strays are gathered, no field is new. */
export function inEffect<Options extends JsonOptions>(options: Options): Options {
  return options.strays === undefined ? options : { ...options, newFields: "ignore" };
}

/** A field that was added with nulls alone still awaits its type. */
export function mayWiden(field: Field, options: JsonOptions): boolean {
  return options.widen === true || (options.newFields === "add" && field.type.kind === "null");
}

/** The fault of a key that matches no field and cannot add one, if it is a fault. */
export function unknownFault({ newFields = "ignore" }: JsonOptions, nested: boolean): string | undefined {
  if (newFields === "ignore") return undefined;
  if (nested) return "is not in the schema. Declare it, or pass --new-fields ignore";
  return "is not in the schema. Pass --new-fields add|ignore to add it or to leave it out";
}
