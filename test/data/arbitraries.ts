import fc from "fast-check";
import type { DataType, Field, Schema } from "../../src/data/types.ts";

export const SEEDED = { seed: 20_240_131 };

const micros = fc.bigInt({ min: -62_135_596_800_000_000n, max: 253_402_300_799_999_999n });
export const text = fc.oneof(fc.string(), fc.string({ unit: "binary" }), fc.string({ minLength: 130, maxLength: 200 }));
export const numeral = fc.stringMatching(/^-?(0|[1-9]\d{0,21})(\.\d{1,22})?([eE][+-]?\d{1,2})?$/);

const SCALARS = {
  bool: fc.boolean(),
  int32: fc.integer(),
  int64: fc.oneof(fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n }), fc.integer().map(BigInt)),
  float32: fc.float(),
  float64: fc.oneof(
    fc.double(),
    fc.integer().map((n) => n / 1000),
  ),
  decimal: numeral,
  string: text,
  json: fc.json({ maxDepth: 2 }).filter((value) => value !== "null"),
  bytes: fc.uint8Array(),
  date: fc.integer({ min: -719_162, max: 2_932_896 }).map((day) => new Date(day * 864e5).toISOString().slice(0, 10)),
  time: fc.bigInt({ min: 0n, max: 86_400_000_000n }),
  timestamp: micros,
  localTimestamp: micros,
};

export const scalarKinds = Object.keys(SCALARS) as (keyof typeof SCALARS)[];

const name = fc.oneof(
  fc.constantFrom("id", "ID", "__proto__", "constructor", 'a"b', "*/`\\", "", "é", "1"),
  fc.string(),
);

function fields(depth: number): fc.Arbitrary<Schema> {
  return fc.uniqueArray(field(depth), { minLength: 1, maxLength: depth === 0 ? 20 : 3, selector: (f) => f.name });
}

function field(depth: number): fc.Arbitrary<Field> {
  const scalar = fc.constantFrom(...scalarKinds).map((kind): DataType => ({ kind }));
  const type =
    depth >= 2
      ? scalar
      : fc.oneof(
          { weight: 6, arbitrary: scalar },
          field(depth + 1).map(
            (item): DataType => ({ kind: "list", item: { ...item, name: "item", optional: false } }),
          ),
          fields(depth + 1).map((children): DataType => ({ kind: "record", fields: children })),
        );
  return fc.record({ name, type, nullable: fc.boolean(), optional: fc.boolean() }, { noNullPrototype: true });
}

function value({ type, nullable, optional }: Field): fc.Arbitrary<unknown> {
  const gaps = [...(nullable ? [fc.constant(null)] : []), ...(optional ? [fc.constant(undefined)] : [])];
  let present: fc.Arbitrary<unknown>;
  if (type.kind === "list") present = fc.array(value(type.item), { maxLength: 3 });
  else present = type.kind === "record" ? row(type.fields) : SCALARS[type.kind as keyof typeof SCALARS];
  return fc.oneof({ weight: 4, arbitrary: present }, ...gaps);
}

export function row(schema: Schema): fc.Arbitrary<Record<string, unknown>> {
  return fc
    .tuple(...schema.map(value))
    .map((values) => Object.fromEntries(values.flatMap((v, i) => (v === undefined ? [] : [[schema[i].name, v]]))));
}

export function rows(schema: Schema) {
  return fc.array(row(schema), { maxLength: 12 });
}

/** A random schema with rows that fit it. */
export const table = fields(0).chain((schema) => fc.record({ schema: fc.constant(schema), rows: rows(schema) }));
