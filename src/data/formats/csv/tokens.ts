import { dateText, timeText } from "../../calendar.ts";
import { parseMoment } from "../../read/dates.ts";
import { Moment } from "../../read/moment.ts";
import type { DataType, ValueOptions } from "../../types.ts";
import { embeddedJson } from "../json/embedded.ts";
import { type Notation, plainNumber } from "./numerals.ts";

// A field becomes the JSON value that means the same, so that the value rules and inference are those of JSON.

export type Token = string | { readonly fault: string };

export const NUMERIC: ReadonlySet<string> = new Set(["int32", "int64", "float32", "float64", "decimal"]);
const NESTED: ReadonlySet<string> = new Set(["json", "list", "record"]);

/** Not 007, +49 or 12E3, which are more often codes, and which a number would not give back. */
const INFERRED_NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+(?:[eE][+-]?\d{1,3})?|[eE][+-]\d{1,3})?$/;

/** A date with no zone that is not in ISO 8601, and not a version such as 1.2.10. */
export const LOCAL_DATE =
  /^(?:\d\d?\/\d\d?\/\d\d|\d{4}[/.]\d\d?[/.]\d\d?|\d\d?[-/. ](?:\d\d?|[a-z]{3,9})[-/. ]\d{4})( \d\d?:\d\d(?::\d\d(?:\.\d{1,6})?)?(?: ?[ap]m)?)?$/i;

export const USUAL_NULLS = /^(?:null|none|nil|nan|#?n\/?a|\\n|-)$/i;

const moment = new Moment();

function isoOf(text: string, order: ValueOptions["dateFormat"]): string | undefined {
  const parts = order && LOCAL_DATE.exec(text);
  if (!parts || parseMoment(text, order, moment) !== undefined) return undefined;
  return dateText(moment.day) + (parts[1] ? `T${timeText(moment.second * 1e6 + moment.micro)}` : "");
}

/** The value of a field whose type is open. Dates in other spellings are text until their order is named. */
export function inferredToken(text: string, notation: Notation, order: ValueOptions["dateFormat"]): Token {
  if (/^(?:true|false)$/i.test(text)) return text.toLowerCase();
  const number = plainNumber(text, notation, true);
  if (typeof number === "object") return number;
  return number !== undefined && INFERRED_NUMBER.test(number) ? number : JSON.stringify(isoOf(text, order) ?? text);
}

/** The value of a field of a known type. */
export function declaredToken(text: string, { kind }: DataType, notation: Notation): Token {
  if (NESTED.has(kind)) return embeddedJson(text) ?? { fault: "is not valid JSON" };
  const number = NUMERIC.has(kind) ? plainNumber(text.trim(), notation, false) : undefined;
  return typeof number === "object" ? number : JSON.stringify(number ?? text);
}
