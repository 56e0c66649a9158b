import fc from "fast-check";
import { parse } from "lossless-json";
import { expect, test } from "vitest";
import type { JsonOptions } from "../../src/data/formats/json/json.ts";
import { widen } from "../../src/data/infer.ts";
import { fieldsOf, t } from "../../src/data/t.ts";
import type { Schema } from "../../src/data/types.ts";
import { numeral, SEEDED, text } from "./arbitraries.ts";
import { decode, type Line } from "./records.ts";

const GROW: JsonOptions = { newFields: "add", widen: true, maxNameBytes: 63 };

/** Plans again until the schema fits, as the engine does. */
function infer(lines: readonly Line[], start: Schema = [], options = GROW) {
  for (let schema = start, plans = 1; plans < 5; plans++) {
    const { found, results } = decode(schema, lines, options);
    if (!found) return { schema, results, plans, kinds: Object.fromEntries(schema.map((f) => [f.name, f.type.kind])) };
    expect(found).not.toEqual(schema);
    expect(widen(schema, found)).toEqual(found);
    schema = found;
  }
  throw new Error("The schema did not settle.");
}

test.each([
  [["null"], "null"],
  [["null", "true"], "bool"],
  [["1", "-9223372036854775808"], "int64"],
  [["1", "9223372036854775808"], "decimal"],
  [["1", "-0"], "int64"],
  [["1", "1.0"], "decimal"],
  [["1", "1e999999"], "string"],
  [["1", '"12"'], "string"],
  [['"007"'], "string"],
  [["true", "1"], "string"],
  [['"2024-01-31"'], "date"],
  [['"2024-01-31"', '"2024-02-30"'], "string"],
  [['"31/01/2024"'], "string"],
  [['"2024-01-31T10:00:00Z"', '"2024-01-31 10:00:00.123456000+01:00"'], "timestamp"],
  [['"2024-01-31T10:00:00.123456789Z"'], "string"],
  [['"2024-01-31T10:00:00"'], "localTimestamp"],
  [['"2024-01-31T10:00:00"', '"2024-01-31T10:00:00Z"'], "string"],
  [['"2024-01-31T10:00:00"', '"2024-01-31"'], "string"],
  [["1", '"a"', "[]"], "json"],
])("%j is %s", (values, kind) => {
  const lines = values.map((value) => `{"v":${value}}`);
  expect(infer(lines)).toMatchObject({ kinds: { v: kind }, plans: 2 });
  expect(lines.reduceRight((schema: Schema, line) => infer([line], schema).schema, [])[0].type.kind).toBe(kind);
});

test("any order and any split give one schema, which loses nothing", () => {
  const value = fc.oneof(
    numeral.filter((number) => number !== "-0"),
    fc.integer().map(String),
    text.filter((s) => !s.includes("\0")).map((s) => JSON.stringify(s)),
    fc.constantFrom("null", "true", '"2024-01-31"', '{"n":7777777777777777771}', "[]"),
  );
  const record = fc.dictionary(fc.constantFrom("a", "b", "c", "d"), value, { minKeys: 1 });
  fc.assert(
    fc.property(fc.array(record, { maxLength: 5 }), (records) => {
      const lines = records.map((r) => `{${Object.entries(r).map(([key, raw]) => `"${key}":${raw}`)}}`);
      const { kinds, results, schema, plans } = infer(lines);
      expect(plans).toBeLessThanOrEqual(2);
      expect(infer(lines.toReversed()).kinds).toEqual(kinds);
      expect(lines.map((line) => infer([line]).schema).reduce(widen, [])).toEqual(schema);
      for (const [i, row] of results.entries()) {
        const sent = Object.entries(records[i]).map(([key, raw]) => [
          key,
          kinds[key] === "json" ? raw : String(parse(raw)),
        ]);
        expect(Object.fromEntries(Object.entries(row).map(([k, v]) => [k, String(v)]))).toEqual(
          Object.fromEntries(sent),
        );
      }
    }),
    { ...SEEDED, numRuns: 300 },
  );
});

test("a record that is refused anyway changes no schema", () => {
  const { schema } = infer(['{"n":1}']);
  const bad = [
    ['{"n":"x","new":1', /not valid JSON/],
    ['{"n":"x","s":"a\\u0000"}', /"s" holds a NUL/],
    ['{"doc":{"k\\u0000":1}}', /"doc" holds a NUL/],
    ['{"n":"\\ud800"}', /lone surrogate/],
    [Buffer.from('{"n":"\xff"}', "latin1"), /UTF-8/],
    ['{"n":1.5,"n":2}', /given twice/],
    ['{"new":1,"new":2}', /given twice/],
    ['{"new":1,"":2}', /name is empty/],
    ['{"a\\u0000":2}', /holds a NUL/],
    [`{"${"é".repeat(32)}":2}`, /longer than 63 bytes/],
    ['{"new":1,"offset":2}', /^Taken\.$/],
  ] as const;
  const lines = bad.map(([line]) => line);
  const { found, results } = decode(schema, lines, { ...GROW, reserved: { offset: "Taken." } });
  expect(found).toBeUndefined();
  expect(results).toEqual(bad.map(([, reason]) => expect.stringMatching(reason)));
  expect(infer(['{"s":"a\\\\u0000"}']).results).toEqual([{ s: "a\\u0000" }]);
});

test("without widen, declared fields keep their rules and new ones are inferred", () => {
  const declared = fieldsOf({ id: t.int32() });
  const lines = ['{"id":"7","a":1,"n":null}', '{"id":"x","b":1}', '{"c":1}', '{"id":8,"a":1.5}'];
  const { kinds, results, schema } = infer(lines, declared, { newFields: "add" });
  expect(kinds).toEqual({ id: "int32", a: "decimal", n: "null" });
  expect(results[0]).toEqual({ id: 7, a: "1", n: null });
  expect(infer(['{"id":1,"n":true}'], schema, { newFields: "add" }).kinds.n).toBe("bool");
});

test("names stay as they are, and another case is a new field only beside the first", () => {
  expect(infer(['{"userId":1}', '{"USERID":2}']).results).toEqual([{ userId: 1n }, { userId: 2n }]);
  expect(infer(['{"a":1}', '{"A":"x","a":2}']).results).toEqual([{ a: 1n }, { a: 2n, A: "x" }]);
});

test("a schema stops at 1,000 fields", () => {
  const { schema, results } = infer(Array.from({ length: 1002 }, (_, i) => `{"f${i}":1}`));
  expect(schema).toHaveLength(1000);
  expect(results.slice(999)).toEqual([{ f999: 1n }, ...Array(2).fill(expect.stringMatching(/past 1000 fields/))]);
});

test("an object with no fields is a row only once there are columns", () => {
  expect(infer(["{}"]).results).toEqual(["The record has no field to store."]);
  expect(infer(["{}", '{"a":1}']).results).toEqual([{}, { a: 1n }]);
});
