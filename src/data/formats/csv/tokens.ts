import { Input } from "../../read/input.ts";
import { skipSpace, skipValue } from "../../read/syntax.ts";
import type { DataType } from "../../types.ts";
import { type Notation, plainNumber } from "./numerals.ts";

// A field becomes the JSON value that means the same, so that the value rules and inference are those of JSON.

export type Token = string | { readonly fault: string };

export const NUMERIC: ReadonlySet<string> = new Set(["int32", "int64", "float32", "float64", "decimal"]);
const NESTED: ReadonlySet<string> = new Set(["json", "list", "record"]);

/** Not 007, +49 or 12E3, which are more often codes, and which a number would not give back. */
const INFERRED_NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+(?:[eE][+-]?\d{1,3})?|[eE][+-]\d{1,3})?$/;

/** The value of a field whose type is open. */
export function inferredToken(text: string, notation: Notation): Token {
  if (/^(?:true|false)$/i.test(text)) return text.toLowerCase();
  const number = plainNumber(text, notation, true);
  if (typeof number === "object") return number;
  return number !== undefined && INFERRED_NUMBER.test(number) ? number : JSON.stringify(text);
}

const scratch = new Input({});

function isJson(text: string): boolean {
  const length = scratch.load(text);
  const end = skipValue(scratch, skipSpace(scratch.bytes, 0), 0);
  const whole = end >= 0 && skipSpace(scratch.bytes, end) === length;
  scratch.reset();
  return whole;
}

/** The value of a field of a known type. */
export function declaredToken(text: string, { kind }: DataType, notation: Notation): Token {
  if (NESTED.has(kind)) return isJson(text) ? text.trim() : { fault: "is not valid JSON" };
  const number = NUMERIC.has(kind) ? plainNumber(text.trim(), notation, false) : undefined;
  return typeof number === "object" ? number : JSON.stringify(number ?? text);
}
