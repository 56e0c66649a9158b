import type { ScalarKind } from "../../data/types.ts";

/** The types of a shadow's columns, which are written in binary, with their object ids. */
export const WIRES = {
  bool: 16,
  bytea: 17,
  int8: 20,
  int2: 21,
  int4: 23,
  text: 25,
  float4: 700,
  float8: 701,
  date: 1082,
  time: 1083,
  timestamp: 1114,
  timestamptz: 1184,
  numeric: 1700,
  uuid: 2950,
} as const;

export type Wire = keyof typeof WIRES;

/** A column's type, with domains unwrapped. Plain data. */
export interface ColumnType {
  /** The name of a built-in type, or of an array's element. A range of times is named as the built-in one. Empty for any other type. */
  readonly name: string;
  /** The length, precision or scale, packed as the server packs it. -1 for none. */
  readonly modifier: number;
  /** Set for an array: what stands between the elements of a literal. */
  readonly delimiter?: string;
  /** Set for a composite type. */
  readonly members?: readonly Member[];
}

export interface Member {
  readonly name: string;
  readonly type: ColumnType;
}

/** Only the server parses these two, so only it can tell whether their modifier would round a value. */
export function isRoundedUnseen({ name, modifier }: ColumnType): boolean {
  return modifier >= 0 && (name === "interval" || name === "timetz");
}

interface Passage {
  /** What the value rules read it as. */
  readonly kind: ScalarKind;
  readonly wire: Wire;
}

const TEXT_FORM: Passage = { kind: "string", wire: "text" };

/** Outside a bare shadow JSON is staged as text, so that a value which jsonb rejects fails its row and not the COPY. */
const PASSAGES = new Map<string, Passage>([
  ["bool", { kind: "bool", wire: "bool" }],
  ["int2", { kind: "int32", wire: "int2" }],
  ["int4", { kind: "int32", wire: "int4" }],
  ["int8", { kind: "int64", wire: "int8" }],
  ["float4", { kind: "float32", wire: "float4" }],
  ["float8", { kind: "float64", wire: "float8" }],
  ["numeric", { kind: "decimal", wire: "numeric" }],
  ["money", { kind: "string", wire: "numeric" }],
  ["json", { kind: "json", wire: "text" }],
  ["jsonb", { kind: "json", wire: "text" }],
  ["bytea", { kind: "bytes", wire: "bytea" }],
  ["date", { kind: "date", wire: "date" }],
  ["time", { kind: "time", wire: "time" }],
  ["timestamp", { kind: "localTimestamp", wire: "timestamp" }],
  ["timestamptz", { kind: "timestamp", wire: "timestamptz" }],
  ["uuid", { kind: "string", wire: "uuid" }],
]);

/** How a value of this type, or an element of this array, gets from a record to the shadow. */
export function passageOf(type: ColumnType): Passage {
  return PASSAGES.get(type.name) ?? TEXT_FORM;
}

export function kindOf(type: ColumnType): ScalarKind {
  return type.delimiter ? "json" : passageOf(type).kind;
}

/** The type of the column that Onceflow creates for each kind. */
export const CREATED: Readonly<Record<ScalarKind, string>> = {
  null: "text",
  bool: "bool",
  int32: "int4",
  int64: "int8",
  float32: "float4",
  float64: "float8",
  decimal: "numeric",
  string: "text",
  json: "jsonb",
  bytes: "bytea",
  date: "date",
  time: "time",
  timestamp: "timestamptz",
  localTimestamp: "timestamp",
};

/** The server silently cuts a longer name. */
export const MAX_NAME_BYTES = 63;
