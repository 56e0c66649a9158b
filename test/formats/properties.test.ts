import avsc from "avsc";
import fc from "fast-check";
import protobufjs from "protobufjs";
import { expect, test } from "vitest";
import { avro, type Field, type Format, json, protobuf, type Type, t } from "../../src/index.ts";
import { LONG, mutate, picker, rounds, SEED, tally } from "../fuzz/fuzzing.ts";
import type { Row } from "../support/database.ts";
import { framed, startRegistry } from "./mock-registry.ts";
import { infer, read, record } from "./reading.ts";

const RUNS = { seed: 20_240_501, numRuns: 40 };

/** A type in three notations, with values as our rows hold them. */
interface Shape {
  readonly name: string;
  readonly avro?: unknown;
  readonly type: Type;
  readonly values: fc.Arbitrary<unknown>;
}

const longs = fc.oneof(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.bigInt(-300n, 300n));
const SCALARS: Shape[] = [
  { name: "bool", avro: "boolean", type: t.bool(), values: fc.boolean() },
  { name: "int32", avro: "int", type: t.int32(), values: fc.integer() },
  { name: "sint64", avro: "long", type: t.int64(), values: longs },
  { name: "float", avro: "float", type: t.float32(), values: fc.float() },
  { name: "double", avro: "double", type: t.float64(), values: fc.double() },
  { name: "string", avro: "string", type: t.string(), values: fc.string({ unit: "binary", maxLength: 60 }) },
  { name: "string", avro: "string", type: t.string(), values: fc.string({ unit: "binary-ascii", size: "medium" }) },
  { name: "bytes", avro: "bytes", type: t.bytes(), values: fc.uint8Array() },
];
const PROTO_SCALARS: Shape[] = [
  ...SCALARS,
  ...["int64", "sfixed64"].map((name) => ({ name, type: t.int64(), values: longs })),
  ...["sint32", "sfixed32"].map((name) => ({ name, type: t.int32(), values: fc.integer() })),
  ...["uint64", "fixed64"].map((name) => ({
    name,
    type: t.decimal(),
    values: fc.bigInt(0n, 2n ** 64n - 1n).map(String),
  })),
];

const listOf = (item: Shape): Shape => ({
  name: `repeated ${item.name}`,
  avro: { type: "array", items: item.avro },
  type: t.list(item.type),
  values: fc.array(item.values, { maxLength: 4 }),
});

const orNull = (shape: Shape): Shape => ({
  name: `optional ${shape.name}`,
  avro: ["null", shape.avro],
  type: shape.type.nullable(),
  values: fc.option(shape.values),
});

let records = 0;
/** The Protobuf text of each record, by its name. */
const messages = new Map<string, string>();

function recordOf(fields: Shape[]): Shape {
  const name = `R${records++}`;
  const each = <T>(part: (field: Shape) => T) => Object.fromEntries(fields.map((field, i) => [`f${i}`, part(field)]));
  const nested = fields.map((field) => messages.get(field.name.split(" ").at(-1) as string) ?? "");
  const declared = fields.map((field, i) => `${field.name} f${i} = ${1 + ((i * 613) % 3001)};`);
  messages.set(name, `message ${name} { ${nested.join(" ")} ${declared.join(" ")} }`);
  return {
    name,
    avro: record(
      name,
      each((field) => field.avro),
    ),
    type: t.record(each((field) => field.type)),
    values: fc.record(
      each((field) => field.values),
      { noNullPrototype: true },
    ),
  };
}

function shapes(scalars: Shape[], depth = 2): fc.Arbitrary<Shape> {
  const scalar = fc.constantFrom(...scalars);
  const item = depth === 0 ? scalar : fc.oneof({ arbitrary: scalar, weight: 6 }, shapes(scalars, depth - 1));
  const field = fc.oneof(item, item.map(listOf), item.map(orNull));
  return fc.array(field, { minLength: 1, maxLength: depth === 2 ? 40 : 3, size: "max" }).map(recordOf);
}

const EXACT_LONG = avsc.types.LongType.__with({
  fromBuffer: (buffer: Buffer) => buffer.readBigInt64LE(),
  toBuffer: (value: bigint) => Buffer.from(BigInt64Array.of(value).buffer),
  fromJSON: BigInt,
  toJSON: Number,
  isValid: (value: unknown) => typeof value === "bigint",
  compare: (a: bigint, b: bigint) => Math.sign(Number(a - b)),
});

function mapLeaves(value: unknown, change: (leaf: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => mapLeaves(item, change));
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return change(value);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapLeaves(item, change)]));
}

const plainBytes = (leaf: unknown) => (leaf instanceof Uint8Array ? Uint8Array.from(leaf) : leaf);

interface Codec {
  readonly text: string;
  readonly prefix: number[];
  encode(row: unknown): Uint8Array;
  /** What the library makes of bytes, encoded again. */
  again(bytes: Buffer): Uint8Array;
}

function avscCodec(shape: Shape): Codec {
  const type = avsc.Type.forSchema(shape.avro as avsc.Schema, { registry: { long: EXACT_LONG } });
  return {
    text: JSON.stringify(shape.avro),
    prefix: [],
    encode: (row) => type.toBuffer(mapLeaves(row, (leaf) => (leaf instanceof Uint8Array ? Buffer.from(leaf) : leaf))),
    again: (bytes) => type.toBuffer(type.fromBuffer(bytes)),
  };
}

function protobufjsCodec(shape: Shape): Codec {
  const text = `syntax = "proto3"; ${messages.get(shape.name)}`;
  const type = protobufjs.parse(text).root.lookupType(shape.name);
  return {
    text,
    prefix: [0],
    encode: (row) =>
      type
        .encode(type.fromObject(mapLeaves(row, (leaf) => (typeof leaf === "bigint" ? String(leaf) : leaf)) as Row))
        .finish(),
    again(bytes) {
      const reader = protobufjs.Reader.create(bytes);
      // The library looks at only the low 32 of a bool's 64 bits, and takes a varint of over 5 bytes to have 10.
      reader.uint32 = () => reader.uint64().low >>> 0;
      reader.bool = () => String(reader.uint64()) !== "0";
      return type.encode(type.decode(reader)).finish();
    },
  };
}

const FORMATS = [
  { name: "Avro", type: "AVRO", format: avro, scalars: SCALARS, codecOf: avscCodec },
  { name: "Protobuf", type: "PROTOBUF", format: protobuf, scalars: PROTO_SCALARS, codecOf: protobufjsCodec },
] as const;

/** protobufjs leaves out a float of -0 as if it were the default. */
const unsigned = (rows: unknown) => mapLeaves(rows, (leaf) => (leaf === 0 ? 0 : plainBytes(leaf)));

/** Protobuf's JSON leaves out what is not set. */
const withoutNulls = (rows: unknown) => mapLeaves(unsigned(rows), (leaf) => leaf ?? undefined);
const lenient = (field: Field): Field =>
  JSON.parse(JSON.stringify(field).replaceAll('"optional":false', '"optional":true'));

for (const { name, type, format, scalars, codecOf } of FORMATS) {
  const cases = shapes([...scalars]).chain((shape) =>
    fc.tuple(fc.constant(shape), fc.array(shape.values, { minLength: 1 })),
  );

  async function setUp() {
    const registry = await startRegistry();
    const options = { registry: registry.url };
    return (shape: Shape) => {
      const codec = codecOf(shape);
      const id = registry.register(codec.text, { type });
      const declared: Format = format(shape.type as Type<object>, options);
      return { codec, options, declared, frame: (bytes: Uint8Array) => framed(id, codec.prefix, bytes) };
    };
  }

  test(`${name}: any rows of any schema come back, as columns and as JSON`, async () => {
    const register = await setUp();
    const property = fc.asyncProperty(cases, async ([shape, rows]) => {
      const { codec, options, declared, frame } = register(shape);
      const lines = rows.map((row) => frame(codec.encode(row)));
      expect(unsigned(await read(declared, lines))).toEqual(unsigned(rows));

      const { results, kinds } = await infer((schema, more) => format(schema, { ...options, ...more }), lines);
      for (const field of declared.schema.filter(({ name }) => kinds[name] === "json")) {
        const texts = results.map((row) => `{"${field.name}":${(row as Row)[field.name]}}`);
        const expected = rows.map((row) => ({ [field.name]: (row as Row)[field.name] }));
        const back = await read(json([lenient(field)]), texts);
        expect(withoutNulls(back)).toEqual(withoutNulls(expected));
      }
    });
    await fc.assert(property, RUNS);
  });

  test(`${name}: a damaged record is refused or read as the library reads it, and harms no other`, LONG, async () => {
    const register = await setUp();
    const outcomes = tally("read", "refused");
    const property = fc.asyncProperty(cases, fc.noBias(fc.nat()), async ([shape, [row]], seed) => {
      const { codec, declared, frame } = register(shape);
      const sound = codec.encode(row);
      const pick = picker(seed);
      const damaged = Array.from({ length: 30 }, () => mutate(sound, pick));
      const results = await read(
        declared,
        damaged.flatMap((bytes) => [frame(bytes), frame(sound)]),
      );
      const taken = damaged.flatMap((bytes, i) =>
        typeof results[2 * i] === "string" ? [] : [{ bytes, row: results[2 * i] }],
      );
      expect(unsigned(results.filter((_, i) => i % 2 === 1))).toEqual(unsigned(damaged.map(() => row)));
      const library = await read(
        declared,
        taken.map(({ bytes }) => frame(codec.again(bytes))),
      );
      expect(unsigned(taken.map(({ row }) => row))).toEqual(unsigned(library));
      outcomes.read += taken.length;
      outcomes.refused += damaged.length - taken.length;
    });
    await fc.assert(property, { seed: SEED, numRuns: rounds(40), endOnFailure: true });
    expect(Math.min(outcomes.read, outcomes.refused)).toBeGreaterThan(100);
  });
}

test("Protobuf: the tags within a group that is passed over are checked too", async () => {
  const registry = await startRegistry();
  const id = registry.register('syntax = "proto3"; message M { int32 n = 1; }', { type: "PROTOBUF" });
  const lines = ["0801", "0001", "888080801001"].map((field) =>
    framed(id, [0], Buffer.from(`13${field}140807`, "hex")),
  );
  const broken = "The record is not valid Protobuf.";
  expect(await read(protobuf(t.record({ n: t.int32() }), { registry: registry.url }), lines)).toEqual([
    { n: 7 },
    broken,
    broken,
  ]);
});

test("a decimal of any size and scale keeps its value", async () => {
  const registry = await startRegistry();
  const schema = record("io.debezium.data.VariableScaleDecimal", { scale: "int", value: "bytes" });
  const id = registry.register(schema);
  const type = avsc.Type.forSchema(schema as avsc.Schema);
  const sizes = fc.integer({ min: 1, max: 20 });
  const decimals = sizes.chain((size) => fc.tuple(fc.uint8Array({ minLength: size, maxLength: size }), fc.nat(30)));
  const samples = fc.sample(decimals, { ...RUNS, numRuns: 3000 });
  const lines = samples.map(([value, scale]) => framed(id, type.toBuffer({ scale, value: Buffer.from(value) })));
  const rows = (await read(avro(t.record({ value: t.decimal() }), { registry: registry.url }), lines)) as Row[];
  const parts = rows.map(({ value }) => /^(-?(?:0|[1-9]\d*))(?:\.(\d+))?$/.exec(value) as string[]);
  expect(parts.map(([, whole, fraction = ""]) => [BigInt(whole + fraction), fraction.length])).toEqual(
    samples.map(([[first, ...rest], scale]) => [
      rest.reduce((sum, byte) => sum * 256n + BigInt(byte), BigInt((first << 24) >> 24)),
      scale,
    ]),
  );
});

test("a double is spelled as JavaScript spells it", async () => {
  const registry = await startRegistry();
  const id = registry.register('"double"');
  const short = fc
    .tuple(fc.maxSafeInteger(), fc.nat(16), fc.nat(9))
    .map(([n, cut, scale]) => Math.trunc(n / 10 ** cut) / 10 ** scale);
  const doubles = fc.sample(fc.oneof(short, fc.double({ noNaN: true, noDefaultInfinity: true })), {
    ...RUNS,
    numRuns: 5000,
  });
  const lines = doubles.map((value) => framed(id, new Uint8Array(Float64Array.of(value).buffer)));
  const as = (value: Type, records = lines) => read(avro(t.record({ value }), { registry: registry.url }), records);
  const spelled = doubles.map((value) => ({ value: Object.is(value, -0) ? "-0" : String(value) }));
  expect(await as(t.json())).toEqual(spelled);
  expect(await as(t.decimal())).toEqual(spelled);
  expect(await as(t.decimal(), [framed(id, Array(8).fill(0xff))])).toEqual(['Field "value" is not a number.']);
});
