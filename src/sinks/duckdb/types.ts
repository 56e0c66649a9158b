import type { ScalarKind } from "../../data/types.ts";
import { identifier } from "./sql.ts";

/** A column's type. Plain data. */
export interface ColumnType {
  /** As DuckDB names it, such as `BIGINT` or `LIST`, or else `GROWING`. */
  readonly name: string;
  /** A decimal's digits in all, or an array's length. */
  readonly size?: number;
  readonly scale?: number;
  /** A struct's members, a map's key and value, or the item of a list or an array. */
  readonly members?: readonly Member[];
}

export interface Member {
  readonly name: string;
  readonly type: ColumnType;
}

/** A decimal column of Onceflow's making. It is widened to fit its values, which are staged as text. */
export const GROWING = "GROWING";

interface Passage {
  /** What the value rules read it as. */
  readonly kind: ScalarKind;
  /** Its type in the shadow. */
  readonly wire: string;
  /** DuckDB's cast from that may fail. */
  readonly parsed?: boolean;
}

const as = (kind: ScalarKind, wire: string, parsed?: boolean): Passage => ({ kind, wire, parsed });

const PASSAGES: Readonly<Record<string, Passage>> = {
  BOOLEAN: as("bool", "BOOLEAN"),
  TINYINT: as("int32", "INTEGER"),
  UTINYINT: as("int32", "INTEGER"),
  SMALLINT: as("int32", "INTEGER"),
  USMALLINT: as("int32", "INTEGER"),
  INTEGER: as("int32", "INTEGER"),
  UINTEGER: as("int64", "BIGINT"),
  BIGINT: as("int64", "BIGINT"),
  UBIGINT: as("decimal", "VARCHAR"),
  HUGEINT: as("decimal", "VARCHAR"),
  UHUGEINT: as("decimal", "VARCHAR"),
  BIGNUM: as("decimal", "VARCHAR"),
  FLOAT: as("float32", "FLOAT"),
  DOUBLE: as("float64", "DOUBLE"),
  [GROWING]: as("decimal", "VARCHAR"),
  VARCHAR: as("string", "VARCHAR"),
  JSON: as("json", "VARCHAR", true),
  BLOB: as("bytes", "BLOB"),
  UUID: as("string", "UUID"),
  DATE: as("date", "DATE"),
  TIME: as("time", "TIME"),
  TIME_NS: as("time", "TIME"),
  TIMESTAMP: as("localTimestamp", "TIMESTAMP"),
  TIMESTAMP_S: as("localTimestamp", "TIMESTAMP"),
  TIMESTAMP_MS: as("localTimestamp", "TIMESTAMP"),
  TIMESTAMP_NS: as("localTimestamp", "TIMESTAMP", true),
  TIMESTAMP_TZ: as("timestamp", "TIMESTAMPTZ"),
  TIMESTAMP_TZ_NS: as("timestamp", "TIMESTAMPTZ", true),
};

/** The most digits of a decimal that is stored in 64 bits, and in 128. */
export const NARROW = 18;
export const WIDE = 38;

/** How a value of this type gets from a record to the shadow. Any type that is not known here travels as its text. */
export function passageOf({ name, size = 0, scale, members }: ColumnType): Passage {
  // DuckDB keeps nine digits or fewer in less than 64 bits.
  if (name === "DECIMAL") return as("decimal", `DECIMAL(${size < 10 ? NARROW : size},${scale})`);
  if (!members) return PASSAGES[name] ?? as("string", "VARCHAR", true);
  const wires = members.map(({ type }) => passageOf(type).wire);
  const parsed = members.some(({ type }) => passageOf(type).parsed);
  if (name === "MAP") return as("json", `MAP(${wires})`, parsed);
  if (name !== "STRUCT") return as("json", `${wires[0]}[]`, parsed);
  return as("json", `STRUCT(${members.map((member, i) => `${identifier(member.name)} ${wires[i]}`)})`, parsed);
}

/** The kind of a list's or an array's innermost items, or else the type's own. */
export function innerKind(type: ColumnType): ScalarKind {
  const item = type.name === "LIST" || type.name === "ARRAY" ? type.members?.[0] : undefined;
  return item ? innerKind(item.type) : passageOf(type).kind;
}

/** The type of the column that Onceflow creates for each kind, as DuckDB prints it. */
export const CREATED: Readonly<Record<ScalarKind, string>> = {
  null: "VARCHAR",
  bool: "BOOLEAN",
  int32: "INTEGER",
  int64: "BIGINT",
  float32: "FLOAT",
  float64: "DOUBLE",
  decimal: "DECIMAL(18,6)",
  string: "VARCHAR",
  json: "JSON",
  bytes: "BLOB",
  date: "DATE",
  time: "TIME",
  timestamp: "TIMESTAMP WITH TIME ZONE",
  localTimestamp: "TIMESTAMP",
};

/** The most digits that some numbers have before the point, and after it. */
export type Extent = readonly [whole: number, scale: number];

export const joinExtents = (a: Extent, b: Extent): Extent => [Math.max(a[0], b[0]), Math.max(a[1], b[1])];

/** What a decimal column holds, or undefined for a column of another type. */
export function extentOf(declared: string): Extent | undefined {
  const [, size, scale] = /^DECIMAL\((\d+),(\d+)\)$/.exec(declared) ?? [];
  return size === undefined ? undefined : [Number(size) - Number(scale), Number(scale)];
}

/** The type for numbers of this extent. The steps are few, since each rewrites the column. */
export function typeFor([whole, scale]: Extent): string {
  if (whole <= 12 && scale <= 6) return CREATED.decimal;
  if (whole + scale > WIDE) return "VARCHAR";
  return `DECIMAL(${WIDE},${Math.max(scale, Math.min(NARROW, WIDE - whole))})`;
}
