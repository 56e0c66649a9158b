import { describe, expect, test } from "vitest";
import { protobuf, type Schema, t } from "../../src/index.ts";
import { lacks } from "../support/programs.ts";
import { framed, startRegistry } from "./mock-registry.ts";
import { infer, micros, protoc, read } from "./reading.ts";

const PROTO3 = 'syntax = "proto3";';

/** Imports whose names start with `built-in` are known to `protoc` only, as a registry's own are. */
async function topic(text: string, imports: Record<string, string> = {}) {
  const registry = await startRegistry();
  const references = Object.keys(imports).filter((name) => !name.startsWith("built-in"));
  for (const subject of references) registry.register(imports[subject], { type: "PROTOBUF", subject });
  const id = registry.register(text, { type: "PROTOBUF", references });
  const encode = protoc({ "main.proto": text, ...imports });
  const options = { registry: registry.url };
  return {
    id,
    encode,
    options,
    write: (message: string) => framed(id, [0], encode("M", message)),
    make: (schema: Schema, more: object) => protobuf(schema, { ...options, ...more }),
  };
}

const IMPORTS = {
  "built-in-google.proto": `${PROTO3} package google.type;
    message Date { int32 year = 1; int32 month = 2; int32 day = 3; }
    message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }`,
  "built-in-confluent.proto": `${PROTO3} package confluent.type; import "google/protobuf/descriptor.proto";
    message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }
    message Meta { map<string, string> params = 2; }
    extend google.protobuf.FieldOptions { Meta field_meta = 1088; }`,
};
const HEAD = [
  ...["timestamp", "duration", "wrappers", "struct"].map((name) => `google/protobuf/${name}.proto`),
  ...Object.keys(IMPORTS),
]
  .map((name) => `import "${name}";`)
  .join("\n");

/** The field's type, a value in text format, the kind that it gets, the value in a row, and that of an empty message. */
const VALUES: [string, string, string, unknown, unknown][] = [
  ["bool", "true", "bool", true, false],
  ["int32", "-2147483648", "int32", -(2 ** 31), 0],
  ["sint32", "-5", "int32", -5, 0],
  ["sfixed32", "-5", "int32", -5, 0],
  ["uint32", "4294967295", "int64", 2n ** 32n - 1n, 0n],
  ["fixed32", "4294967295", "int64", 2n ** 32n - 1n, 0n],
  ["int64", "-9007199254740993", "int64", -(2n ** 53n) - 1n, 0n],
  ["sint64", "-9223372036854775808", "int64", -(2n ** 63n), 0n],
  ["sfixed64", "9223372036854775807", "int64", 2n ** 63n - 1n, 0n],
  ["uint64", "18446744073709551615", "decimal", "18446744073709551615", "0"],
  ["fixed64", "9223372036854775808", "decimal", "9223372036854775808", "0"],
  ["float", "-inf", "float32", -Infinity, 0],
  ["double", "nan", "float64", Number.NaN, 0],
  ["string", '"é😀"', "string", "é😀", ""],
  ["bytes", '"\\000\\377"', "bytes", Uint8Array.of(0, 255), new Uint8Array()],
  ["Mood", "GLUM", "string", "SAD", "OK"],
  ["Mood", "9", "string", "9", "OK"],
  ["optional int32", "0", "int32", 0, null],
  ["repeated sint64", "[-1, 9007199254740993]", "json", "[-1,9007199254740993]", "[]"],
  ["repeated string", '["a", ""]', "json", '["a",""]', "[]"],
  ["repeated Node", "[{n: 1}, {}]", "json", '[{"n":1},{"n":0}]', "[]"],
  ["map<int64, Node>", "{key: -1}", "json", '{"-1":{"n":0}}', "{}"],
  ["map<string, Mood>", '{key: "a" value: SAD}', "json", '{"a":"SAD"}', "{}"],
  ["Node", "{n: 1 next {n: 2}}", "json", '{"n":1,"next":{"n":2}}', null],
  ["google.protobuf.Timestamp", "{seconds: -1 nanos: 1999}", "timestamp", micros("1969-12-31T23:59:59Z", 1n), null],
  ["google.protobuf.Duration", "{seconds: -30 nanos: -500000000}", "string", "-30.5s", null],
  ["google.protobuf.Int64Value", "{}", "int64", 0n, null],
  ["google.protobuf.StringValue", '{value: "x"}', "string", "x", null],
  [
    "google.protobuf.Struct",
    '{fields {key: "a" value {list_value {values {null_value: NULL_VALUE} values {number_value: 1.5} values {struct_value {}}}}}}',
    "json",
    '{"a":[null,1.5,{}]}',
    null,
  ],
  ["google.type.Date", "{year: 2024 month: 2 day: 29}", "date", "2024-02-29", null],
  ["google.type.TimeOfDay", "{hours: 1 nanos: 5000}", "time", 3_600_000_005n, null],
  ["confluent.type.Decimal", '{value: "\\373\\056" scale: 2}', "decimal", "-12.34", null],
];

describe.skipIf(lacks("protoc"))("Protobuf, as protoc writes it", () => {
  test("every type gets its kind, its exact value and its default", async () => {
    const meta =
      '[(confluent.type.field_meta) = { params: [{ value: "2", key: "scale" }, { value: "9", key: "precision" }] }]';
    const { write, make } = await topic(
      `${PROTO3} ${HEAD}
      message M { ${VALUES.map(([type], i) => `${type} f_${i} = ${i * 100 + 1} ${i === 0 ? meta : ""};`).join("\n")} }
      message Node { int32 n = 1; Node next = 2; }
      enum Mood { option allow_alias = true; OK = 0; SAD = 1; GLUM = 1; }`,
      IMPORTS,
    );
    const column = (part: number) => Object.fromEntries(VALUES.map((entry, i) => [`f_${i}`, entry[part]]));
    const { kinds, results } = await infer(make, [
      write(VALUES.map(([, value], i) => `f_${i}: ${value}`).join("\n")),
      write(""),
    ]);
    expect(kinds).toEqual(column(2));
    expect(results).toEqual([column(3), column(4)]);
  });

  test("message indexes choose a file's later and nested types, and names resolve by scope", async () => {
    const { id, encode, make } = await topic(
      `${PROTO3} package shop.v1; import "common.proto";
      enum Skipped { NONE = 0; }
      message First { string first = 1; message Deep { message Item { bool wrong = 1; } } Item item = 2; }
      message Item { enum Also { NO = 0; } message A { int32 a = 1; } message B { message C { common.Money c = 1; } } int32 second = 1; }`,
      { "common.proto": `${PROTO3} package shop.common; message Money { int64 cents = 1; }` },
    );
    const first = encode("shop.v1.First", 'first: "x" item {second: 3}');
    const { results } = await infer(make, [
      framed(id, [0], first),
      framed(id, [2, 0], first),
      framed(id, [2, 2], encode("shop.v1.Item", "second: 2")),
      framed(id, [6, 2, 2, 0], encode("shop.v1.Item.B.C", "c {cents: 5}")),
      framed(id, [2, 4]),
      framed(id, [1]),
      framed(id, [4, 0]),
    ]);
    const unknown = "The record names a message type that its schema does not have.";
    const row = { first: "x", item: '{"second":3}' };
    expect(results).toEqual([
      row,
      row,
      { second: 2 },
      { c: '{"cents":5}' },
      unknown,
      unknown,
      expect.stringContaining("cut short"),
    ]);
  });

  test("messages that are joined merge: the last scalar and oneof member win, and lists grow", async () => {
    const { id, encode, options } = await topic(`${PROTO3}
      message M { int32 n = 1; repeated int32 list = 2; Pair pair = 3; oneof one { string text = 4; Pair other = 5; }
        repeated Pair pairs = 6; uint64 big = 7; Mood mood = 8; }
      message Pair { int32 a = 1; int32 b = 2; }
      enum Mood { OK = 0; SAD = 1; }`);
    const Pair = t.record({ a: t.int32(), b: t.int64() });
    const M = t.record({
      n: t.int32(),
      list: t.list(t.int32()),
      pair: Pair,
      text: t.string().nullable(),
      other: Pair.optional(),
      pairs: t.list(Pair),
      big: t.int64(),
      mood: t.int32(),
    });
    const join = (...texts: string[]) => framed(id, [0], ...texts.map((text) => encode("M", text)), [0x10, 9]);
    const lines = [
      join(
        "n: 1 list: [1, 2] pair {a: 1} other {a: 7} pairs {a: 1}",
        'text: "x" mood: SAD',
        "n: 2 list: 3 pair {b: 2} other {b: 8} pairs {b: 2}",
      ),
      join("pair {} big: 9223372036854775808"),
      join(""),
      join("pair {} other {}", 'text: ""'),
    ];
    expect(await read(protobuf(M, options), lines)).toEqual([
      {
        n: 2,
        list: [1, 2, 3, 9],
        pair: { a: 1, b: 2n },
        text: null,
        other: { a: 0, b: 8n },
        pairs: [
          { a: 1, b: 0n },
          { a: 0, b: 2n },
        ],
        big: 0n,
        mood: 1,
      },
      'Field "big" is out of range for a 64-bit integer.',
      'Field "pair" is null, and is not declared nullable.',
      { n: 0, list: [9], pair: { a: 0, b: 0n }, text: "", pairs: [], big: 0n, mood: 0 },
    ]);
  });

  test("proto2 has exact defaults, required fields and groups", async () => {
    const { id, write, make } = await topic(String.raw`syntax = "proto2"; // [default = "not this"
      message M {
        required int32 id = 1;
        optional int64 big = 2 [default = 9007199254740993];
        optional string text = 3 [deprecated = true, default = "a\"//é\n" 'b'];
        optional bytes raw = 4 [default = "\001\xff"];
        optional Mood mood = 5 [default = SAD];
        optional double far = 6 [default = -inf];
        optional int32 mask = 7 [default = -0x10];
        optional bool plain = 8;
        repeated group Part = 9 { optional int32 n = 1; }
      }
      enum Mood { OK = 1; SAD = 2; }`);
    const { results } = await infer(make, [
      write("id: 1 mask: 0 Part {n: 1} Part {}"),
      framed(id, [0]),
      write("id: 2"),
    ]);
    const defaults = {
      big: 2n ** 53n + 1n,
      text: 'a"//é\nb',
      raw: Uint8Array.of(1, 255),
      mood: "SAD",
      far: -Infinity,
      plain: null,
    };
    expect(results).toEqual([
      { ...defaults, id: 1, mask: 0, part: '[{"n":1},{}]' },
      'Field "id" is missing, and its schema requires it.',
      { ...defaults, id: 2, mask: -16, part: "[]" },
    ]);
  });
});

async function inferred(text: string, payload: number[], options = {}) {
  const registry = await startRegistry();
  const line = framed(registry.register(text, { type: "PROTOBUF" }), [0], payload);
  return (await infer((schema, more) => protobuf(schema, { ...more, ...options, registry: registry.url }), [line]))
    .results[0];
}

test("editions set presence, and a map may be spelled as its entries", async () => {
  const editions = `edition = "2023"; message M { int32 a = 1; int32 b = 2 [features.field_presence = IMPLICIT]; }`;
  expect(await inferred(editions, [])).toEqual({ a: null, b: 0 });
  const file = `edition = "2023"; package p; option features.field_presence = IMPLICIT; message M { int32 a = 1; }`;
  expect(await inferred(file, [])).toEqual({ a: 0 });
  const entries = `${PROTO3} message M { repeated .M.TagsEntry tags = 1;
    message TagsEntry { option map_entry = true; string key = 1; int32 value = 2; } }`;
  expect(await inferred(entries, [10, 5, 10, 1, 97, 16, 3])).toEqual({ tags: '{"a":3}' });
});

test("a field number that the schema lacks is dropped only when asked", async () => {
  const registry = await startRegistry();
  const line = framed(
    registry.register(`${PROTO3} message M { int32 v = 1; }`, { type: "PROTOBUF" }),
    [0],
    [16, 1, 8, 2],
  );
  const as = (newFields: "ignore" | "refuse") =>
    read(protobuf(t.record({ v: t.int32() }), { registry: registry.url, newFields }), [line]);
  expect(await as("ignore")).toEqual([{ v: 2 }]);
  expect(await as("refuse")).toEqual([expect.stringMatching(/field number 2.*--new-fields ignore/)]);
});

test.each<[string, number[], string]>([
  ["string", [10, 5, 97], "is cut short"],
  ["string", [10, 1, 0xff], 'Field "v" is not valid UTF-8'],
  ["string", [8, 1], "was not written with the type"],
  ["int32", [8, 0x80, 0x80, 0x80, 0x80, 0x10], "more than 32 bits"],
  ["int64", [8, ...Array(10).fill(0xff), 1], "more than 64 bits"],
  ["int32", [0, 0], "is not valid Protobuf"],
  ["int32", [15], "is not valid Protobuf"],
  ["int32", Array(300).fill(19), "more than 256 levels"],
  ["repeated fixed32", [10, 3, 1, 2, 3, 10, 0], 'Field "v[]" is cut short'],
  ["M", [10, 2, 10, 2, 10, 0], "is cut short"],
  ["google.protobuf.Timestamp", [10, 7, 8, 0x80, 0x80, 0x80, 0x80, 0x80, 0x7f], "outside the years"],
  ["google.type.Date", [10, 2, 16, 1], "is not a whole date"],
  ["Nowhere", [], "the type Nowhere, which M uses, is not defined"],
])("a bad %s is refused (%#)", async (type, payload, reason) => {
  expect(await inferred(`${PROTO3} message M { ${type} v = 1; }`, payload)).toContain(reason);
});
