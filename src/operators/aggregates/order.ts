import type { Field } from "../../data/types.ts";
import { unsuited } from "./aggregate.ts";
import { compareDecimals } from "./decimal.ts";

export type Compare = (a: unknown, b: unknown) => number;

/** NaN is greater than any number, as in PostgreSQL. */
export function compareNumbers(a: number, b: number): number {
  return a < b ? -1 : a > b ? 1 : Number(Number.isNaN(a)) - Number(Number.isNaN(b));
}

/** By code point, which no locale changes. */
function compareText(a: string, b: string): number {
  let i = 0;
  while (i < a.length && a.charCodeAt(i) === b.charCodeAt(i)) i++;
  return (a.codePointAt(i) ?? -1) - (b.codePointAt(i) ?? -1);
}

/** Orders a field's values as user functions see them. `name` is the aggregate that asks. */
export function comparing(name: string, field: Field): Compare {
  switch (field.type.kind) {
    case "json":
    case "list":
    case "record":
      throw unsuited(name, field, "values that have an order");
    case "string":
      return compareText as Compare;
    case "bytes":
      return Buffer.compare as Compare;
    case "decimal":
      return compareDecimals as Compare;
    default:
      // Bigints, booleans and the text of dates all answer `<` rightly.
      return compareNumbers as Compare;
  }
}
