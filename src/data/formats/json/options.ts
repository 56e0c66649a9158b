import type { Field, ValueOptions } from "../../types.ts";

export interface JsonOptions extends ValueOptions {
  /** What to do with a field that the schema lacks. The default is `ignore`. */
  readonly newFields?: "ignore" | "refuse" | "add";
  /** Widen a field's type for a value that it cannot hold as sent, instead of converting or refusing the value. */
  readonly widen?: boolean;
  /** Refuse a record that would add a field whose name is empty, holds a NUL or is longer than this in UTF-8. */
  readonly maxNameBytes?: number;
  /** Names that are taken by something else, each with the reason for refusing a record that has such a field. */
  readonly reserved?: Readonly<Record<string, string>>;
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
