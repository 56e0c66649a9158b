import { describe, expect, test } from "vitest";
import { type AvroOptions, avro, type Schema, t } from "../../src/index.ts";
import { recordsOf } from "../data/records.ts";
import { lacks } from "../support/programs.ts";
import { framed, startRegistry } from "./mock-registry.ts";
import { apacheAvro, infer, micros, read, readerOf, record } from "./reading.ts";

async function topic(given: AvroOptions = {}) {
  const registry = await startRegistry();
  const write = (schema: unknown, ...values: string[]) => {
    const id = registry.register(JSON.stringify(schema));
    return apacheAvro(schema, ...values).map((bytes) => framed(id, bytes));
  };
  const options = { ...given, registry: registry.url };
  const make = (schema: Schema, more: object) => avro(schema, { ...options, ...more });
  return { registry, write, options, make };
}

const logical = (type: string, logicalType: string, more = {}) => ({ type, logicalType, ...more });
const connect = (type: string, name: string, more = {}) => ({ type, "connect.name": name, ...more });
const debezium = (type: string, name: string) => connect(type, `io.debezium.${name}`);
const fixed = (name: string, size: number, more = {}) => ({ type: "fixed", name, size, ...more });
const NOON = "2024-05-01T12:00:00Z";

/** The Avro type, a value in Python, the kind that it gets, and the value in a row. */
const VALUES: [unknown, string, string, unknown][] = [
  ["boolean", "True", "bool", true],
  ["int", "-2**31", "int32", -(2 ** 31)],
  ["long", "2**63-1", "int64", 2n ** 63n - 1n],
  ["long", "-2**63", "int64", -(2n ** 63n)],
  ["long", "2**53+1", "int64", 2n ** 53n + 1n],
  ["float", "0.1", "float32", Math.fround(0.1)],
  ["double", "float('nan')", "float64", Number.NaN],
  ["double", "-0.0", "float64", -0],
  ["string", "'2024-01-31'", "string", "2024-01-31"],
  ["string", "'é😀\\\"'", "string", 'é😀"'],
  ["bytes", "b'\\x00\\xff'", "bytes", Uint8Array.of(0, 255)],
  [fixed("Two", 2), "b'ab'", "bytes", Uint8Array.of(97, 98)],
  [{ type: "enum", name: "Mood", symbols: ["OK", "SAD"] }, "'SAD'", "string", "SAD"],
  [["null", "long"], "None", "int64", null],
  [["long", "null"], "5", "int64", 5n],
  [["null", "int", "string"], "7", "string", "7"],
  [logical("bytes", "decimal", { precision: 10, scale: 2 }), "Decimal('-12.30')", "decimal", "-12.30"],
  [logical("bytes", "decimal", { precision: 10, scale: 4 }), "Decimal('0.0007')", "decimal", "0.0007"],
  [
    fixed("Wide", 16, { logicalType: "decimal", precision: 38, scale: 9 }),
    "Decimal('-12345678901234567890123456789.123456789')",
    "decimal",
    "-12345678901234567890123456789.123456789",
  ],
  [fixed("Padded", 16, { logicalType: "decimal", precision: 38, scale: 1 }), "Decimal('-12.8')", "decimal", "-12.8"],
  [logical("bytes", "big-decimal"), "b'\\x04\\x04\\xd2\\x03'", "decimal", "123400"],
  [logical("int", "date"), "date(1, 1, 1)", "date", "0001-01-01"],
  [logical("int", "time-millis"), "time(1, 0, 0, 5000)", "time", 3_600_005_000n],
  [logical("long", "time-micros"), "time(23, 59, 59, 999999)", "time", 86_399_999_999n],
  [logical("long", "timestamp-millis"), "datetime(2024, 5, 1, 12, tzinfo=timezone.utc)", "timestamp", micros(NOON)],
  [
    logical("long", "timestamp-micros"),
    "datetime(9999, 12, 31, 23, 59, 59, 999999, timezone.utc)",
    "timestamp",
    micros("9999-12-31T23:59:59Z", 999_999n),
  ],
  [logical("long", "timestamp-nanos"), "1714564800000001999", "timestamp", micros(NOON, 1n)],
  [logical("long", "local-timestamp-nanos"), "-1", "localTimestamp", -1n],
  [logical("long", "local-timestamp-millis"), "-62135596800000", "localTimestamp", micros("0001-01-01T00:00:00Z")],
  [logical("long", "no-such-type"), "3", "int64", 3n],
  [fixed("Id", 16, { logicalType: "uuid" }), "bytes(range(16))", "string", "00010203-0405-0607-0809-0a0b0c0d0e0f"],
  [fixed("Span", 12, { logicalType: "duration" }), "bytes([1,0,0,0,2,0,0,0,188,11,0,0])", "string", "P1M2DT3.004S"],
  [
    connect("bytes", "org.apache.kafka.connect.data.Decimal", { "connect.parameters": { scale: "2" } }),
    "b'\\xfb\\x2e'",
    "decimal",
    "-12.34",
  ],
  [connect("long", "org.apache.kafka.connect.data.Timestamp"), "1714564800000", "timestamp", micros(NOON)],
  [debezium("long", "time.MicroDuration"), "-1500000", "string", "PT-1.500000S"],
  [debezium("double", "time.NanoDuration"), "5.0", "string", "PT0.000000005S"],
  [debezium("string", "time.IsoDate"), "'2024-01-31Z'", "date", "2024-01-31"],
  [debezium("string", "time.IsoTime"), "'01:00:00.000005Z'", "time", 3_600_000_005n],
  [debezium("string", "time.IsoTimestamp"), "'2024-05-01T12:00:00Z'", "localTimestamp", micros(NOON)],
  [debezium("int", "time.Date"), "-1", "date", "1969-12-31"],
  [debezium("long", "time.MicroTime"), "86400000000", "time", 86_400_000_000n],
  [debezium("long", "time.MicroTimestamp"), "1714564800000001", "localTimestamp", micros(NOON, 1n)],
  [debezium("string", "time.ZonedTimestamp"), "'2024-05-01T14:00:00.000001+02:00'", "timestamp", micros(NOON, 1n)],
  [debezium("string", "data.Json"), "'{\"n\": 7777777777777777771}'", "json", '{"n": 7777777777777777771}'],
  [
    record("VariableScaleDecimal", { scale: "int", value: "bytes" }, { namespace: "io.debezium.data" }),
    "{'scale': 3, 'value': b'\\x04\\xd2'}",
    "decimal",
    "1.234",
  ],
  [{ type: "array", items: ["null", "long"] }, "[2**63-1, None]", "json", "[9223372036854775807,null]"],
  [{ type: "map", values: "double" }, "{'a\\n\"': float('inf'), '': 1.5}", "json", '{"a\\n\\"":"Infinity","":1.5}'],
  [
    record("Node", { n: "int", next: ["null", "Node"] }),
    "{'n': 1, 'next': {'n': 2, 'next': None}}",
    "json",
    '{"n":1,"next":{"n":2,"next":null}}',
  ],
  [
    [record("Cat", { lives: "int" }), record("Dog", { tricks: "int" })],
    "{'tricks': 2}",
    "json",
    '{"Dog":{"tricks":2}}',
  ],
];

describe.skipIf(lacks("avro"))("Avro, as Apache Avro writes it", () => {
  test("every type gets its kind and its exact value", async () => {
    const { write, make } = await topic();
    const column = (part: number) => Object.fromEntries(VALUES.map((entry, i) => [`f${i}`, entry[part]]));
    const lines = write(record("All", column(0)), `{${VALUES.map(([, value], i) => `'f${i}': ${value}`)}}`);
    const { kinds, results } = await infer(make, lines);
    expect(kinds).toEqual(column(2));
    expect(results).toEqual([column(3)]);
  });

  test("a declared record takes nested values, and converts by the value rules", async () => {
    const { write, options } = await topic({ epochUnit: "s" });
    const lines = write(
      record("Order", {
        ID: "int",
        small: debezium("long", "time.MicroDuration"),
        price: "string",
        at: "long",
        wall: logical("long", "timestamp-millis"),
        raw: "string",
        unused: { type: "map", values: "string" },
        lines: { type: "array", items: record("Line", { sku: "string", qty: ["null", "int"], unused: "double" }) },
      }),
      ...["1", "2**31"].map(
        (small) => `{'ID': 1, 'small': ${small}, 'price': '1.50', 'at': 1714564800, 'raw': 'abcd', 'unused': {'a': 'b'},
          'wall': datetime(2024, 5, 1, 12, tzinfo=timezone.utc),
          'lines': [{'sku': 'a', 'qty': None, 'unused': 1.0}, {'sku': 'b', 'qty': 2, 'unused': 2.0}]}`,
      ),
    );
    const Order = t.record({
      id: t.int64(),
      small: t.int32(),
      price: t.decimal(),
      at: t.timestamp(),
      wall: t.localTimestamp(),
      raw: t.bytes(),
      later: t.string().optional(),
      lines: t.list(t.record({ sku: t.string(), qty: t.int64().nullable() })),
    });
    const order = {
      id: 1n,
      small: 1,
      price: "1.50",
      at: micros(NOON),
      wall: micros(NOON),
      raw: Uint8Array.from(Buffer.from("abcd")),
      lines: [
        { sku: "a", qty: null },
        { sku: "b", qty: 2n },
      ],
    };
    const tooLarge = 'Field "small" is out of range for a 32-bit integer.';
    expect(await read(avro(Order, options), [lines[1], lines[0]])).toEqual([tooLarge, order]);
    expect(await read(avro(Order, { ...options, timeZone: "Asia/Tokyo" }), [lines[0]])).toEqual([
      { ...order, wall: micros("2024-05-01T21:00:00Z") },
    ]);
    const strict = await read(avro(Order, { ...options, newFields: "refuse" }), [lines[0]]);
    expect(strict[0]).toMatch(/^Field "unused" is not in the schema. Pass --new-fields/);
    const required = t.record({ lines: t.list(t.record({ qty: t.int32() })) });
    expect(await read(avro(required, options), [lines[0]])).toEqual([
      'Field "lines[].qty" is null, and is not declared nullable.',
    ]);
  });

  test("a schema that changes mid-topic adds and widens fields, and a broken record changes none", async () => {
    const { write, make } = await topic();
    const [first] = write(record("R", { id: "int", old: "float" }), "{'id': 1, 'old': 0.5}");
    const [second] = write(record("R", { note: ["null", "string"], id: "long" }), "{'id': 2**40, 'note': None}");
    const [broken] = write(record("R", { never: "string" }), "{'never': 'abc'}");
    const before = await infer(make, [first]);
    expect(before.kinds).toEqual({ id: "int32", old: "float32" });
    const after = await infer(make, [first, second, broken.subarray(0, -1), first], before.schema);
    expect(after.kinds).toEqual({ id: "int64", old: "float32", note: "string" });
    expect(after.results).toEqual([
      { id: 1n, old: 0.5 },
      { id: 2n ** 40n, note: null },
      expect.stringContaining('Field "never" is cut short'),
      { id: 1n, old: 0.5 },
    ]);
    const kept = await readerOf(make(before.schema, { newFields: "add" }))([second]);
    expect(kept.found?.map(({ type }) => type.kind)).toEqual(["int32", "float32", "string"]);
    const named = await readerOf(make([], { newFields: "add", reserved: { id: "Taken." }, maxNameBytes: 4 }))([
      first,
      broken,
    ]);
    expect(named).toEqual({ results: ["Taken.", expect.stringContaining("longer than 4 bytes")], found: undefined });
  });

  test("references are followed, and a union of records gives each its own fields", async () => {
    const { registry, make } = await topic();
    const money = record("Money", { cents: "long" }, { namespace: "common" });
    const paid = (type: unknown) => record("shop.Paid", { id: "int", sum: type });
    const closed = record("shop.Closed", { id: "int", why: "string" });
    registry.register(money, { subject: "common/money" });
    registry.register(paid("common.Money"), { subject: "paid", references: ["common/money"] });
    registry.register(closed, { subject: "closed", references: ["common/money"] });
    const id = registry.register(["shop.Paid", "shop.Closed"], { references: ["paid", "closed"] });
    const bytes = apacheAvro([paid(money), closed], "{'id': 1, 'sum': {'cents': 5}}", "{'id': 2, 'why': 'x'}");
    const { results } = await infer(
      make,
      bytes.map((payload) => framed(id, payload)),
    );
    expect(results).toEqual([
      { id: 1, sum: '{"cents":5}' },
      { id: 2, why: "x" },
    ]);
  });

  test("a nested record or a bare key can be the row, and placeholders are absent", async () => {
    const unavailable = "__debezium_unavailable_value";
    const { write, make, options } = await topic({ unavailable });
    const row = record("Value", {
      id: "int",
      body: ["null", "string"],
      doc: debezium("string", "data.Json"),
      tags: { type: "array", items: ["null", "string"] },
      counts: ["null", { type: "array", items: "int" }],
    });
    const whole = "{'id': 1, 'body': '__', 'doc': '1', 'tags': [], 'counts': [95]}";
    const partial = `{'id': 2, 'body': '${unavailable}', 'doc': '${unavailable}', 'tags': ['${unavailable}'], 'counts': list(b'${unavailable}')}`;
    const lines = write(
      record("Envelope", { before: ["null", row], after: ["null", "Value"], op: "string" }),
      `{'before': ${whole}, 'after': ${partial}, 'op': 'u'}`,
      `{'before': ${whole}, 'after': None, 'op': 'd'}`,
    );
    const at = (name: string) => (schema: Schema, more: object) => make(schema, { ...more, path: [name] });
    const old = { id: 1, body: "__", doc: "1", tags: "[]", counts: "[95]" };
    expect((await infer(at("after"), lines)).results).toEqual([{ id: 2 }, 'The record has null in place of "after".']);
    expect((await infer(at("before"), lines)).results).toEqual([old, old]);
    expect((await infer(at("other"), lines)).results[0]).toBe('The record has no field "other".');
    const refusing = make([t.string().optional().field("body")], { path: ["after"], unavailableFault: "was not sent" });
    expect(await read(refusing, [lines[0]])).toEqual(['Field "body" was not sent.']);
    const key = avro(t.record({ id: t.int64() }), { ...options, field: "id" });
    expect(await read(key, write("long", "2**62"))).toEqual([{ id: 2n ** 62n }]);
  });

  test("fields that have no column can be gathered in one", async () => {
    const { write, options } = await topic({ strays: "rest" });
    const lines = write(
      record("R", { id: "int", big: "long", rest: ["null", "string"] }),
      "{'id': 1, 'big': 2**63-1, 'rest': None}",
      "{'id': 2, 'big': 0, 'rest': 'x'}",
    );
    const [bare] = write(record("R", { id: "int" }), "{'id': 3}");
    expect(await read(avro(t.record({ id: t.int32(), rest: t.json() }), options), [lines[0], bare, lines[1]])).toEqual([
      { id: 1, rest: '{"big":9223372036854775807,"rest":null}' },
      { id: 3, rest: "{}" },
      { id: 2, rest: '{"big":0,"rest":"x"}' },
    ]);
  });

  test("unwanted fields are left out, and what the source refused stays refused", async () => {
    const { write, options } = await topic();
    const [line] = write(record("R", { a: "int", b: "int" }), "{'a': 1, 'b': 2}");
    const refused = [{ row: 0, reason: "A tombstone." }];
    const decode = avro(t.record({ a: t.int32(), b: t.int32() }), options).decoder(["b"]);
    expect(await decode({ ...recordsOf(["", line]), refused })).toEqual({
      batch: { length: 1, columns: [{ values: Int32Array.of(2) }], origins: Uint32Array.of(1) },
      refused,
    });
  });
});

test.each<[string, unknown, number[], string]>([
  ["a block with its size", { type: "array", items: "int" }, [3, 4, 2, 4, 2, 6, 0], '{"v":"[1,2,3]"}'],
  ["a branch in two bytes", ["null", "int"], [0x82, 0, 4], '{"v":2}'],
  ["bytes left over", "int", [2, 2], "has bytes after its last field"],
  ["a length past the end", "string", [0xfe, 0xff, 0xff, 0xff, 0x0f, 97], "is cut short"],
  ["a negative length", "bytes", [1], "is cut short"],
  ["text that is not UTF-8", "string", [2, 0xc3], "is not valid UTF-8"],
  ["an endless varint", "long", Array(11).fill(0xff), "more than 64 bits"],
  ["an int of 33 bits", "int", [0x80, 0x80, 0x80, 0x80, 0x10], "more than 32 bits"],
  ["a branch too many", ["null", "int"], [4], "names a branch"],
  ["a boolean of 2", "boolean", [2], "is not true or false"],
  ["billions of nulls", { type: "array", items: "null" }, [0xfe, 0xff, 0xff, 0xff, 0x0f, 0], "is cut short"],
  ["endless nesting", record("N", { n: ["null", "N"] }), [...Array(255).fill(2), 0], "more than 256 levels"],
  ["the year 292 million", logical("long", "timestamp-millis"), [0xfe, ...Array(8).fill(0xff), 1], "outside the years"],
  ["a negative time", logical("int", "time-millis"), [1], "is not within one day"],
  ["broken JSON in a string", debezium("string", "data.Json"), [2, 0x7b], "is not valid JSON"],
  ["a type that is not defined", "Nowhere", [0], 'the type \\"Nowhere\\" is not defined'],
])("%s", async (_, type, payload, outcome) => {
  const { registry, make } = await topic();
  const line = framed(registry.register(record("R", { v: type })), payload);
  const { results } = await infer(make, [line, line]);
  expect(results[1]).toEqual(results[0]);
  expect(JSON.stringify(results[0])).toContain(outcome);
});
