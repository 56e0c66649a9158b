import { expect, test } from "vitest";
import { json } from "../../src/data/formats/json/json.ts";
import { batchBytes } from "../../src/data/select.ts";
import { fieldsOf, t } from "../../src/data/t.ts";
import { MAX_NESTING, MAX_RECORD_BYTES } from "../../src/data/types.ts";
import { rowsOf } from "../../src/data/values.ts";
import { decode, readAs, recordsOf } from "./records.ts";

const schema = fieldsOf({ id: t.int32(), tier: t.string().nullable().optional() });

test("absent, null and empty differ", () => {
  const { results } = decode(schema, ['{"id":1,"tier":null}', '{"id":2}', '{"id":3,"tier":""}', '{"tier":""}']);
  expect(results).toStrictEqual([
    { id: 1, tier: null },
    { id: 2 },
    { id: 3, tier: "" },
    'Field "id" is missing, and is not declared optional.',
  ]);
});

test("a record is one whole JSON object", () => {
  const lines = ["", " \n", "[1]", '{"id":', "2}", '{"id":1}{"id":2}', '{"id":"x",}', '\ufeff {"id":1}\r'];
  expect(decode(schema, lines).results).toEqual([
    "The record is empty.",
    "The record is empty.",
    "The record is not a JSON object.",
    "The record is not valid JSON.",
    "The record is not valid JSON: more follows its first value.",
    "The record is not valid JSON: more follows its first value.",
    "The record is not valid JSON: it has a trailing comma.",
    { id: 1 },
  ]);
});

test.each([
  ['{"id":NaN}', /NaN or Infinity/],
  ['{"id":[-Infinity]}', /NaN or Infinity/],
  ['{"id":[1, ]}', /trailing comma/],
  ['{"id":1},', /trailing comma/],
  ['{"id":1} // one', /comment/],
  ['{/* one */"id":1}', /comment/],
  ["# orders", /comment/],
  ["{'id':1}", /single quotes/],
  ["{id:1}", /key has no quotes/],
  ['{"id":None}', /True, False or None/],
  ['{"s":"NaN, // ,}","id":01}', /not valid JSON\.$/],
  ['{"s":"see // it', /not valid JSON\.$/],
])("the reason for %s names its cause", (line, reason) => {
  expect(decode(schema, [line]).results[0]).toMatch(reason);
});

test("names match exactly, else by case and space, and never twice", () => {
  const lines = ['{" ID ":1}', '{"ID":"x","id":2}', '{"id":1,"id":1}', '{"ID":1,"Id":2}', '{"\\u0069d":3}'];
  const twice = 'Field "id" is given twice.';
  expect(decode(schema, lines).results).toEqual([{ id: 1 }, { id: 2 }, twice, twice, { id: 3 }]);
  const alike = fieldsOf({ ab: t.int32().optional(), AB: t.int32().optional() });
  expect(decode(alike, ['{"Ab":1,"AB":2}']).results).toEqual([{ AB: 2 }]);
});

test("new and reserved fields can be refused", () => {
  const lines = ['{"id":1,"more":null}', '{"id":1,"Offset":null}'];
  const reserved = { offset: "Taken." };
  expect(decode(schema, lines, { newFields: "refuse", reserved }).results).toEqual([
    expect.stringMatching(/^Field "more" .*--new-fields add\|ignore/),
    "Taken.",
  ]);
  expect(decode(schema, lines, { reserved }).results).toEqual([{ id: 1 }, "Taken."]);
});

test("a reason gives the path to a nested field", () => {
  const type = t.list(t.record({ qty: t.int32() }));
  expect(readAs(type, '[{"qty":1},{"qty":"x"}]').reason).toBe('Field "v[].qty" is not a number.');
});

test("nesting is limited, in skipped values too", () => {
  const nested = (key: string, depth: number) => `{"${key}":${"[".repeat(depth - 1)}${"]".repeat(depth - 1)}}`;
  const lines = ["v", "other"].flatMap((key) => [MAX_NESTING, MAX_NESTING + 1, 1e6].map((depth) => nested(key, depth)));
  const { results } = decode([t.json().optional().field("v")], lines);
  expect(results.map((result) => typeof result === "string" && /nested more than 256/.test(result))).toEqual(
    Array(2).fill([false, true, true]).flat(),
  );
});

test("a record of the largest size is read, and a larger one is not", () => {
  const record = (size: number) => `{"id":1,"tier":"${"x".repeat(size - 18)}"}`;
  const decoder = json(schema).decoder(["id", "tier"]);
  expect(decoder(recordsOf([record(MAX_RECORD_BYTES)])).batch.columns[1].values?.length).toBe(MAX_RECORD_BYTES - 18);
  const { batch, refused } = decoder(recordsOf([record(MAX_RECORD_BYTES + 1), '{"id":2,"tier":"a"}']));
  expect(refused).toEqual([{ row: 0, reason: "The record is larger than 64 MiB." }]);
  expect(rowsOf(schema, batch)).toEqual([{ id: 2, tier: "a" }]);
  expect(batchBytes(batch)).toBeLessThan(100);
});

test("only wanted fields are stored, the source's refusals are kept, and nothing is shared", () => {
  const given = { row: 1, reason: "A tombstone." };
  const records = { ...recordsOf(['{"id":1,"tier":"a"}', '{"id":2}', '{"id":"x"}', '{"id":4}']), refused: [given] };
  const before = Buffer.from(records.bytes);
  const decoder = json(schema).decoder(["tier"]);
  const { batch, refused } = decoder(records);
  expect(records.bytes).toEqual(before);
  records.bytes.fill(0);
  decoder(recordsOf(['{"id":1,"tier":"b"}']));
  expect(rowsOf([schema[1]], batch)).toEqual([{ tier: "a" }, {}]);
  expect([...batch.origins]).toEqual([0, 3]);
  expect(refused).toEqual([given, { row: 2, reason: 'Field "id" is not a number.' }]);
});

test("wide, sparse records with changing order and ever new keys are read", () => {
  const wide = Array.from({ length: 200 }, (_, i) => t.int32().optional().field(`f${i}`));
  const rows = Array.from({ length: 3000 }, (_, n) => wide.filter((_, i) => (i + n) % 7 === 0).map((f) => [f.name, n]));
  const lines = rows.map((row, n) =>
    JSON.stringify(Object.fromEntries([...(n < 1000 ? row : row.toReversed()), ...(n < 2000 ? [] : [[`k${n}`, 0]])])),
  );
  expect(decode(wide, lines).results).toEqual(rows.map((row) => Object.fromEntries(row)));
});

test("wrong options are reported when the format is made", () => {
  expect(() => json(schema, { timeZone: "Berlin" })).toThrow(/IANA/);
  expect(() => json(schema, { epochUnit: "days" as never })).toThrow(/epochUnit must be one of/);
  expect(() => json(t.string() as never)).toThrow(/t\.record/);
  expect(() => t.record({ id: t.int32 as never })).toThrow(/"id" has no type/);
});
