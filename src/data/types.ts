/**
 * | Kind | In a column | In user functions |
 * | --- | --- | --- |
 * | `null` | no value seen yet: gaps only | `null` |
 * | `bool` | `Uint8Array` | `boolean` |
 * | `int32` | `Int32Array` | `number` |
 * | `int64` | `BigInt64Array` | `bigint` |
 * | `float32`, `float64` | `Float32Array`, `Float64Array` | `number` |
 * | `decimal` | its text | `string` |
 * | `string` | valid UTF-8 | `string` |
 * | `json` | valid JSON text, as sent | `string` |
 * | `bytes` | the bytes | `Uint8Array` |
 * | `date` | `Int32Array`, days since 1970 | `"YYYY-MM-DD"` |
 * | `time` | `BigInt64Array`, microseconds since midnight | `bigint` |
 * | `timestamp` | `BigInt64Array`, microseconds since 1970 UTC | `bigint` |
 * | `localTimestamp` | the same, for a wall clock with no zone | `bigint` |
 */
export type ScalarKind =
  | "null"
  | "bool"
  | "int32"
  | "int64"
  | "float32"
  | "float64"
  | "decimal"
  | "string"
  | "json"
  | "bytes"
  | "date"
  | "time"
  | "timestamp"
  | "localTimestamp";

/** Plain data, so that it can be stored, compared and sent to a worker. */
export type DataType =
  | { readonly kind: ScalarKind }
  | { readonly kind: "list"; readonly item: Field }
  | { readonly kind: "record"; readonly fields: Schema };

export interface Field {
  readonly name: string;
  readonly type: DataType;
  /** May be null. */
  readonly nullable: boolean;
  /** May be absent. */
  readonly optional: boolean;
  /** Text or JSON that is bound for a column of numbers, such as money or an array of decimals. */
  readonly toNumbers?: true;
}

export const isNumeric = ({ kind }: DataType) => /^(int|float|decimal)/.test(kind);

export type Schema = readonly Field[];

/** How to read values that would otherwise be refused as ambiguous or inexact. */
export interface ValueOptions {
  /** The unit of a time given as a number. */
  readonly epochUnit?: "s" | "ms" | "us" | "ns";
  /** The IANA zone of a time that has none and is bound for a zoned column. */
  readonly timeZone?: string;
  /** The order of day, month and year in a date such as 01/02/2024. */
  readonly dateFormat?: "dmy" | "mdy" | "ymd";
  /** Round a value that has more digits than its column keeps. */
  readonly round?: boolean;
}

export type Json = null | boolean | number | string | readonly Json[] | { readonly [key: string]: Json | undefined };

export const MAX_RECORD_BYTES = 64 * 1024 * 1024;
export const MAX_NESTING = 256;
