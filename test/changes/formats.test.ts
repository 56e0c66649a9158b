import avsc from "avsc";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { splitFound } from "../../src/data/formats/changes/stream.ts";
import { avro, connectJson, debezium, fromIso, json, type Type, t, withTombstones } from "../../src/index.ts";
import { framed, startRegistry } from "../formats/mock-registry.ts";
import { changesOf, decimalField, events, field } from "./events.ts";

const UNAVAILABLE = "__debezium_unavailable_value";
const ID = field("id", "int32");
const Item = t.record({ id: t.int32(), name: t.string().nullable().optional() });
const saying = (text: string) => expect.stringContaining(text);

describe("tombstones", () => {
  const format = withTombstones(json(Item), { key: ["id"] });

  test("delete by a key in any spelling, and nothing else deletes", async () => {
    const keys = ['{"id":1,"other":2}', "2", '"3"', '{"schema":{"type":"int32"},"payload":4}'];
    const bad = ['{"other":1}', "abc", Buffer.from([0, 0, 0, 5]), null];
    const messages = [...keys, ...bad].map((key) => ({ key, value: null }));
    const { results } = await changesOf(format, [...messages, { key: "1", value: "" }, { key: "1", value: "null" }]);
    expect(results).toEqual([
      ...[1, 2, 3, 4].map((id) => ["delete", { id }]),
      saying('In the message key, field "id" is missing'),
      saying("In the message key"),
      saying("binary"),
      saying("no key"),
      saying("empty"),
      saying("not a JSON object"),
    ]);
  });

  test("a bare value cannot stand for a key of two fields", async () => {
    const two = withTombstones(json(Item), { key: ["id", "name"] });
    const messages = ["1", '{"name":"a","id":1}'].map((key) => ({ key, value: null }));
    expect((await changesOf(two, messages)).results).toEqual([saying("not a JSON"), ["delete", { id: 1, name: "a" }]]);
  });

  test("the message key gives what the value lacks, and a record's own $change is no change", async () => {
    const loose = withTombstones(json(t.record({ id: t.string().optional(), n: t.int32() })), { key: ["id"] });
    const { results } = await changesOf(loose, [
      { key: '{odd "text', value: '{"n":1,"$change":1}' },
      { key: "b", value: '{"id":"own","n":2}' },
    ]);
    expect(results).toEqual([
      ["upsert", { id: '{odd "text', n: 1 }],
      ["upsert", { id: "own", n: 2 }],
    ]);
    const inferred = await changesOf(json([], { newFields: "add" }), [{ key: null, value: '{"$change":1}' }]);
    expect(inferred).toEqual({ results: [saying("keeps that name")], found: undefined });
  });
});

describe.each([
  ["with", [ID, field("name", "string")]],
  ["without", undefined],
])("Debezium's JSON %s schemas", (_, fields) => {
  const { event, tombstone } = events(fields);

  test("has its operations applied in order", async () => {
    const { results } = await changesOf(debezium(json(Item)), [
      event("r", { id: 1 }, { id: 1, name: "a" }),
      event("d", { id: 1 }, null, { id: 1, name: "" }),
      tombstone({ id: 1 }),
      event("c", { id: 2 }, { id: 2, name: null }),
      event("u", { id: 2 }, { id: 2, name: UNAVAILABLE }),
      event("t", null, null),
      event("m", null, null),
      event("c", { id: 3 }, null),
      event("c", { id: 3 }, { id: 3, name: UNAVAILABLE }),
      { key: null, value: '{"id":1}' },
      { key: null, value: '{"op":"c","after":{"id":1}' },
      { key: '{"id":1}', value: "" },
    ]);
    expect(results).toEqual([
      ["upsert", { id: 1, name: "a" }],
      ["delete", { id: 1 }],
      ["delete", { id: 1 }],
      ["upsert", { id: 2, name: null }],
      ["upsert", { id: 2 }],
      ["truncate", {}],
      saying("an operation other than"),
      saying('no row in "after"'),
      saying("REPLICA IDENTITY FULL"),
      saying('no "op"'),
      saying("not valid JSON"),
      saying("empty"),
    ]);
  });

  test("of a table with no key is applied by the old row, or refused", async () => {
    const messages = [
      event("c", null, { id: 1 }),
      event("u", null, { id: 1, name: "b" }, { id: 1 }),
      event("u", null, { id: 2 }, { id: 1 }),
      event("d", null, null, { id: 1, name: "b" }),
    ];
    expect((await changesOf(debezium(json(Item), { key: ["id"] }), messages)).results).toEqual([
      ["upsert", { id: 1 }],
      ["upsert", { id: 1, name: "b" }],
      saying("changes the row's key"),
      ["delete", { id: 1 }],
    ]);
    const { results } = await changesOf(debezium(json(Item), { key: [] }), messages);
    expect(results).toEqual([["upsert", { id: 1 }], ...Array(3).fill(saying("--key"))]);
  });

  test("has no truncate that other partitions could overtake", async () => {
    const { results } = await changesOf(debezium(json(Item)), [event("t", null, null)], true);
    expect(results).toEqual([saying("several partitions")]);
  });

  test("tells its key and its fields", async () => {
    const format = debezium(json([], { newFields: "add", widen: true }), { key: [], findsKey: true });
    const { found = [] } = await changesOf(format, [event("u", { id: 1 }, { id: 1, name: "a" })]);
    expect(splitFound(found).key).toEqual(["id"]);
  });
});

/** What a column makes of a value, in a message that has this schema for it or none. */
async function readOf(type: Type, value: unknown, schema?: { field: string }, options = {}, more = {}) {
  const format = debezium(json(t.record({ v: type.nullable().optional() }), options), more);
  const [result] = (await changesOf(format, [events(schema && [schema]).event("u", null, { v: value })])).results;
  return Array.isArray(result) ? result[1].v : { refused: result };
}

describe("Debezium's values", () => {
  test("decimals have the schema's scale or their own, and are never guessed", async () => {
    const variable = field("v", "struct", "io.debezium.data.VariableScaleDecimal");
    expect(await readOf(t.decimal(), "BNI=", decimalField("v", 2))).toBe("12.34");
    expect(await readOf(t.decimal(), "+y4=", decimalField("v", 2))).toBe("-12.34");
    expect(await readOf(t.decimal(), "1234", decimalField("v", 2))).toBe("-26588.24");
    expect(await readOf(t.decimal(), 12.34, decimalField("v", 2))).toBe("12.34");
    expect(await readOf(t.int64(), "BNI=", decimalField("v", 0))).toBe(1234n);
    expect(await readOf(t.decimal(), { scale: 3, value: "BNI=" }, variable)).toBe("1.234");
    expect(await readOf(t.decimal(), { scale: 3, value: "BNI=" })).toBe("1.234");
    const list = field("v", "array", undefined, { items: decimalField("", 1) });
    expect(await readOf(t.json(), ["BNI=", null], list)).toBe("[123.4,null]");
    for (const value of ["BNI=", "1234", "+123", "1e10"]) {
      for (const type of [t.decimal(), t.int64(), t.float64()]) {
        expect(await readOf(type, value)).toEqual({ refused: saying("scale") });
      }
      expect(await readOf(t.decimal(), value, undefined, { widen: true })).toEqual({ refused: saying("scale") });
    }
    expect(await readOf(t.decimal(), "1234", field("v", "bytes"))).toEqual({ refused: saying("bytes") });
    expect(await readOf(t.decimal(), "12.34")).toBe("12.34");
    expect(await readOf(t.decimal(), "1234", undefined, {}, { decimalStrings: true })).toBe("1234");
  });

  test("any integer in base64 is read exactly", () =>
    fc.assert(
      fc.asyncProperty(fc.uint8Array({ minLength: 1, maxLength: 20 }), async (bytes) => {
        const buffer = Buffer.from(bytes);
        const exact = BigInt.asIntN(8 * bytes.length, BigInt(`0x${buffer.toString("hex")}`));
        expect(await readOf(t.decimal(), buffer.toString("base64"), decimalField("v", 0))).toBe(String(exact));
      }),
      { seed: 5, numRuns: 100 },
    ));

  const AT = fromIso("2024-02-29T01:02:03Z");
  test.each<[string, Type, unknown, unknown]>([
    ["Date", t.date(), -1, "1969-12-31"],
    ["Time", t.time(), 1500, 1_500_000n],
    ["MicroTime", t.time(), 1500, 1500n],
    ["NanoTime", t.time(), 1_500_000, 1500n],
    ["Timestamp", t.localTimestamp(), -1, -1000n],
    ["MicroTimestamp", t.localTimestamp(), Number(AT) + 1, AT + 1n],
    ["NanoTimestamp", t.localTimestamp(), 1e18, 10n ** 15n],
    ["ZonedTimestamp", t.timestamp(), "2024-02-29T02:02:03+01:00", AT],
    ["IsoTimestamp", t.localTimestamp(), "2024-02-29T01:02:03Z", AT],
    ["IsoDate", t.date(), "2024-02-29Z", "2024-02-29"],
    ["MicroDuration", t.string(), -1500, "PT-0.001500S"],
  ])("the time type %s", async (name, type, value, expected) => {
    const schema = field("v", "any", `io.debezium.time.${name}`);
    expect(await readOf(type, value, schema, { epochUnit: "s", timeZone: "Asia/Tokyo" })).toBe(expected);
  });

  test("with no schema a date is in days, and a time needs its unit", async () => {
    expect(await readOf(t.date(), 19782, undefined, { epochUnit: "us" })).toBe("2024-02-29");
    expect(await readOf(t.localTimestamp(), 5)).toEqual({ refused: saying("--epoch-unit") });
    expect(await readOf(t.localTimestamp(), 5, undefined, { epochUnit: "ms", timeZone: "Asia/Tokyo" })).toBe(5000n);
    expect(await readOf(t.json(), '{"a": 1}')).toBe('{"a": 1}');
  });

  test.each<[string, Type, unknown]>([
    ["bytes", t.bytes(), Buffer.from(UNAVAILABLE).toString("base64")],
    ["string", t.json(), UNAVAILABLE],
    ["array", t.json(), [UNAVAILABLE]],
    ["array", t.list(t.int32()), [...Buffer.from(UNAVAILABLE)]],
    ["map", t.json(), { [UNAVAILABLE]: UNAVAILABLE }],
  ])("an unchanged large %s is absent", async (connectType, type, value) => {
    expect(await readOf(type, value)).toBeUndefined();
    expect(await readOf(type, value, field("v", connectType))).toBeUndefined();
  });
});

test("Connect's JSON with no envelope", async () => {
  const schema = { type: "struct", fields: [decimalField("v", 2)] };
  const values = [
    { schema, payload: { v: "BNI=" } },
    { v: 1.5 },
    { schema, payload: 3 },
    { schema, payload: { w: 1 } },
  ];
  const messages = values.map((value) => ({ key: null, value: JSON.stringify(value) }));
  expect((await changesOf(connectJson(t.record({ v: t.decimal() })), messages)).results).toEqual([
    ["upsert", { v: "12.34" }],
    ["upsert", { v: "1.5" }],
    saying("not a JSON object"),
    saying("own schema"),
  ]);
});

test("Debezium's Avro, and Avro keys", async () => {
  const registry = await startRegistry();
  const record = (name: string, fields: object) => ({
    type: "record" as const,
    name,
    fields: Object.entries(fields).map(([name, type]) => ({ name, type })),
  });
  const writer = (schema: unknown) => {
    const [id, type] = [registry.register(JSON.stringify(schema)), avsc.Type.forSchema(schema as avsc.Schema)];
    return (value: unknown) => framed(id, type.toBuffer(value));
  };
  const price = { type: "bytes", logicalType: "decimal", scale: 2, precision: 10 };
  const row = record("Value", { id: "int", price, body: ["null", "string"] });
  const value = writer(record("Envelope", { before: ["null", row], after: ["null", "Value"], op: "string" }));
  const key = writer(record("Key", { id: "int" }))({ id: 7 });
  const after = (body: string) => ({ id: 7, price: Buffer.from("BNI=", "base64"), body });
  const Row = t.record({ id: t.int32(), price: t.decimal(), body: t.string().optional() });
  const format = avro(Row, { registry: registry.url });
  const { results } = await changesOf(debezium(format), [
    { key, value: value({ before: null, after: after("long"), op: "c" }) },
    { key, value: value({ before: null, after: after(UNAVAILABLE), op: "u" }) },
    { key, value: value({ before: null, after: after(UNAVAILABLE), op: "c" }) },
    { key, value: value({ before: after(""), after: null, op: "d" }) },
    { key, value: null },
    { key: null, value: value({ before: null, after: null, op: "t" }) },
    { key, value: value({ before: null, after: null, op: "other" }) },
  ]);
  expect(results).toEqual([
    ["upsert", { id: 7, price: "12.34", body: "long" }],
    ["upsert", { id: 7, price: "12.34" }],
    saying("REPLICA IDENTITY FULL"),
    ["delete", { id: 7 }],
    ["delete", { id: 7 }],
    ["truncate", {}],
    saying("an operation other than"),
  ]);
  const tombstones = [key, writer("long")(7), "7"].map((key) => ({ key, value: null }));
  const deletes = await changesOf(withTombstones(format, { key: ["id"] }), tombstones);
  expect(deletes.results).toEqual(Array(3).fill(["delete", { id: 7 }]));
});
