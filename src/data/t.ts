import { OnceflowError } from "./errors.ts";
import type { DataType, Field, ScalarKind, Schema } from "./types.ts";

/** The type of a field, whose values are `Value` in user functions. Required unless made nullable or optional. */
export class Type<Value = unknown> {
  readonly #field: Omit<Field, "name">;
  /** Carries the value's type. Never set. */
  declare readonly value: Value;

  constructor(type: DataType, nullable = false, optional = false) {
    this.#field = { type, nullable, optional };
  }

  /** The value may be null. */
  nullable(): Type<Value | null> {
    return new Type(this.#field.type, true, this.#field.optional);
  }

  /** The field may be absent, which functions see as `undefined`. */
  optional(): Type<Value | undefined> {
    return new Type(this.#field.type, this.#field.nullable, true);
  }

  /** A field of this type, as plain data. */
  field(name: string): Field {
    return { name, ...this.#field };
  }
}

/** Types by field name, as `t.record` takes them. */
export type Shape = { readonly [name: string]: Type };

type Flat<T> = { [K in keyof T]: T[K] } & {};
type OptionalNames<S extends Shape> = { [K in keyof S]: undefined extends S[K]["value"] ? K : never }[keyof S];

/** The object that a shape describes. */
export type RowOf<S extends Shape> = Flat<
  { [K in Exclude<keyof S, OptionalNames<S>>]: S[K]["value"] } & { [K in OptionalNames<S>]?: S[K]["value"] }
>;

/** The TypeScript type of a `Type`'s values, or of a shape's rows: `type Order = Infer<typeof Order>`. */
export type Infer<T> = T extends Type<infer Value> ? Value : T extends Shape ? RowOf<T> : never;

function fieldOf(name: string, type: Type): Field {
  if (typeof type?.field === "function") return type.field(name);
  const message = `Field ${JSON.stringify(name)} has no type. Give it one such as t.string(), with the brackets.`;
  throw new OnceflowError("usage", "BAD_TYPE", message);
}

/** The fields of a shape, in its order. */
export function fieldsOf(shape: Shape): Schema {
  return Object.entries(shape).map(([name, type]) => fieldOf(name, type));
}

/** The fields of a record type. A schema is returned as it is. */
export function schemaOf(record: Type | Schema): Schema {
  if (Array.isArray(record)) return record;
  const type = typeof (record as Type)?.field === "function" ? (record as Type).field("").type : undefined;
  if (type?.kind === "record") return type.fields;
  throw new OnceflowError("usage", "BAD_TYPE", "Expected a record type, such as t.record({ id: t.int64() }).");
}

function scalar<Value>(kind: ScalarKind): () => Type<Value> {
  return () => new Type({ kind });
}

/** The types that fields can have. */
export const t = {
  bool: scalar<boolean>("bool"),
  int32: scalar<number>("int32"),
  int64: scalar<bigint>("int64"),
  float32: scalar<number>("float32"),
  float64: scalar<number>("float64"),
  /** A number of any size with all its digits, as text such as `"12.50"`. */
  decimal: scalar<string>("decimal"),
  string: scalar<string>("string"),
  bytes: scalar<Uint8Array>("bytes"),
  /** A day, as `"YYYY-MM-DD"`. */
  date: scalar<string>("date"),
  /** A time of day, in microseconds since midnight. */
  time: scalar<bigint>("time"),
  /** An instant, in microseconds since 1970 UTC. */
  timestamp: scalar<bigint>("timestamp"),
  /** A wall clock's reading with no zone, in microseconds since it showed 1970. */
  localTimestamp: scalar<bigint>("localTimestamp"),
  /** Any JSON value, as its text. */
  json: scalar<string>("json"),
  list<Item>(item: Type<Item>): Type<Item[]> {
    return new Type({ kind: "list", item: fieldOf("item", item) });
  },
  record<S extends Shape>(shape: S): Type<RowOf<S>> {
    return new Type({ kind: "record", fields: fieldsOf(shape) });
  },
};
