import { deepStrictEqual } from "node:assert";
import fc from "fast-check";
import { expect, expectTypeOf, test } from "vitest";
import { caster } from "../../src/data/cast.ts";
import { valueJson } from "../../src/data/render.ts";
import { concatBatches, rowRange, takeRows } from "../../src/data/select.ts";
import { type Infer, type Type, t } from "../../src/data/t.ts";
import { batchOf, columnBuilder, rowsOf, valueReader } from "../../src/data/values.ts";
import { rows as rowsFor, SEEDED, scalarKinds, table } from "./arbitraries.ts";
import { decode } from "./records.ts";

test("taking and joining rows is as on plain arrays", () => {
  fc.assert(
    fc.property(table, fc.array(fc.nat()), fc.nat(), ({ schema, rows }, picks, cut) => {
      const batch = { ...batchOf(schema, rows), origins: rowRange(0, rows.length) };
      deepStrictEqual(rowsOf(schema, batch), rows);
      const indexes = rows.length > 0 ? picks.map((pick) => pick % rows.length) : [];
      const taken = takeRows(batch, Uint32Array.from(indexes));
      const expected = indexes.map((index) => rows[index]);
      deepStrictEqual(rowsOf(schema, taken), expected);
      expect([...(taken.origins ?? [-1])]).toEqual(indexes);
      const head = rows.slice(0, cut % (rows.length + 1));
      const joined = concatBatches([batchOf(schema, head), taken, batch]);
      deepStrictEqual(rowsOf(schema, joined), [...head, ...expected, ...rows]);
      expect(joined.origins).toBeUndefined();
    }),
    { ...SEEDED, numRuns: 200 },
  );
});

test.each<[Type, unknown]>([
  [t.bool(), 1],
  [t.int32(), 2 ** 31],
  [t.int32(), 1.5],
  [t.int64(), 1],
  [t.int64(), 2n ** 63n],
  [t.float32(), 1e39],
  [t.decimal(), "1,5"],
  [t.string(), "\ud800"],
  [t.string().optional(), null],
  [t.string().nullable(), undefined],
  [t.json(), "{"],
  [t.json(), '"\\ud800"'],
  [t.bytes(), "AA=="],
  [t.date(), "2023-02-29"],
  [t.time(), -1n],
  [t.timestamp(), new Date()],
  [t.timestamp(), 2n ** 62n],
  [t.list(t.int32()), [1, "2"]],
  [t.record({ constructor: t.string() }), {}],
])("a builder refuses wrong value %#, naming the field", (type, value) => {
  const builder = columnBuilder(type.field("v"));
  expect(builder.push(value)).toMatch(/^Field "v/);
  expect(builder.length).toBe(0);
});

test("refused and truncated rows leave no trace", () => {
  const field = t.list(t.string()).nullable().field("v");
  const builder = columnBuilder(field);
  for (const value of [["a"], ["b", 1], ["c"], null]) builder.push(value);
  builder.truncate(1);
  builder.push(["d"]);
  const column = builder.finish();
  builder.push(["e"]);
  expect(column).toEqual(batchOf([field], [{ v: ["a"] }, { v: ["d"] }]).columns[0]);
});

test("a field named __proto__ stays data", () => {
  const schema = [t.record({ polluted: t.bool() }).field("__proto__")];
  const [row] = rowsOf(schema, batchOf(schema, [JSON.parse('{"__proto__":{"polluted":true}}')]));
  expect(Object.entries(row)).toEqual([["__proto__", { polluted: true }]]);
  expect(row.polluted).toBeUndefined();
});

test("a record type gives the type of its rows", () => {
  const Order = t.record({ id: t.int64(), tags: t.list(t.string()).nullable(), note: t.string().optional() });
  expectTypeOf<Infer<typeof Order>>().toEqualTypeOf<{ id: bigint; tags: string[] | null; note?: string }>();
  expect(Order.field("order")).toMatchObject({ type: { fields: [{}, { nullable: true }, { optional: true }] } });
});

test.each(scalarKinds)("a cast from %s is the same as rendering and reading", (kind) => {
  const from = t[kind]().nullable().field("v");
  const options = { epochUnit: "ms", timeZone: "Asia/Kolkata" } as const;
  for (const rows of fc.sample(rowsFor([from]), { ...SEEDED, numRuns: 15 })) {
    const [source] = batchOf([from], rows).columns;
    const lines = rows.map((_, row) => `{"v":${valueJson(from)(source, row)}}`);
    for (const target of scalarKinds) {
      const to = t[target]().nullable().field("v");
      const { column, refused } = caster(from, to, options)(source, rows.length);
      const results: unknown[] = rows.map((_, row) => ({ v: valueReader(to)(column, row) }));
      for (const { row, reason } of refused) results[row] = reason;
      deepStrictEqual(results, decode([to], lines, options).results);
    }
  }
});

function cast(from: Type, to: Type, values: unknown[]) {
  const [source] = batchOf(
    [from.field("v")],
    values.map((v) => ({ v })),
  ).columns;
  const { column, refused } = caster(from.field("v"), to.field("v"), {})(source, values.length);
  return values.map((_, row) => refused.find((r) => r.row === row)?.reason ?? valueReader(to.field("v"))(column, row));
}

test("a cast splits JSON arrays and checks gaps", () => {
  const arrays = [' [1, "2", null]', "[1.5]", "{}"];
  expect(cast(t.json(), t.list(t.int32().nullable()), arrays)).toEqual([
    [1, 2, null],
    expect.stringMatching(/^Field "v\[\]" .*--round/),
    'Field "v" is not an array.',
  ]);
  expect(cast(t.json(), t.list(t.json()), ['[{"a": 1}, "b"]'])).toEqual([['{"a": 1}', '"b"']]);
  expect(cast(t.int32().nullable().optional(), t.int64().optional(), [-1, null, undefined])).toEqual([
    -1n,
    expect.stringMatching(/is null/),
    undefined,
  ]);
});
