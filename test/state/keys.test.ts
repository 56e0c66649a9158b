import fc from "fast-check";
import { expect, test } from "vitest";
import { fieldsOf, type Shape, t } from "../../src/data/t.ts";
import { batchOf, rowsOf } from "../../src/data/values.ts";
import { ColumnWriter, finishColumns } from "../../src/data/writer.ts";
import { decode } from "../../src/state/decode.ts";
import { fieldsEncoder, keyGroups } from "../../src/state/keys.ts";
import { valueCodec } from "../../src/state/value-codec.ts";
import { Words } from "../../src/state/words.ts";

function keysOf(shape: Shape, rows: object[]): string[] {
  const schema = fieldsOf(shape);
  const encode = fieldsEncoder(schema, Object.keys(shape), "key")(batchOf(schema, rows));
  return rows.map((_, row) => {
    const words = new Words();
    encode(words, row);
    return words.items.slice(0, words.length).join();
  });
}

test.each([
  [
    t.decimal(),
    [
      ["1", "1.0", "1.00", "10e-1", "0.1E+1"],
      ["0", "-0", "0.00", "0e9"],
      ["-1"],
      ["10", "1e1"],
      ["0.01", "1e-2"],
      ["10.01"],
      ["1e100", "10.0e99"],
      ["1.5e-100", "15e-101"],
    ],
  ],
  [t.float64(), [[0, -0], [Number.NaN, -Number.NaN], [1]]],
  [t.string().nullable().optional(), [[null, undefined], [""], ["\0"], ["\0\0\0\0"], ["null"]]],
  [t.int32().nullable(), [[null], [-1], [0]]],
])("equal values give equal keys, and others do not (%#)", (type, classes) => {
  const keys = classes.map(
    (values) =>
      new Set(
        keysOf(
          { k: type },
          values.map((k) => ({ k })),
        ),
      ),
  );
  expect(keys.map((set) => set.size)).toEqual(classes.map(() => 1));
  expect(new Set(keys.flatMap((set) => [...set])).size).toBe(classes.length);
});

test("a key of several fields reads one way", () => {
  const rows = [
    ["ab", "c"],
    ["a", "bc"],
    ["abc", ""],
    ["", "abc"],
    ["abc", null],
    [null, "abc"],
  ].map(([a, b]) => ({ a, b }));
  expect(new Set(keysOf({ a: t.string().nullable(), b: t.string().nullable() }, rows)).size).toBe(rows.length);
});

test("key groups are even, and a key of no fields is in group 0", () => {
  const schema = fieldsOf({ id: t.int64() });
  const batch = batchOf(
    schema,
    Array.from({ length: 25_600 }, (_, i) => ({ id: BigInt(i) << 7n })),
  );
  const counts = new Array(128).fill(0);
  for (const group of keyGroups(schema, ["id"])(batch)) counts[group]++;
  expect(Math.min(...counts)).toBeGreaterThan(140);
  expect(Math.max(...counts)).toBeLessThan(260);
  expect(new Set(keyGroups(schema, [])(batch))).toEqual(new Set([0]));
});

test("the hash is MurmurHash3, since stored state depends on it", () => {
  expect(new Words().push(0x87654321 | 0).hash(0) >>> 0).toBe(0xf55b516b);
  expect(new Words().hash(0)).toBe(0);
});

test("a stored value comes back as it was, from a column or from a function", () => {
  const inner = t.record({ on: t.bool(), day: t.date(), ratio: t.float32(), raw: t.bytes().optional() });
  const shape = {
    v: t.record({ id: t.int64(), amount: t.decimal().nullable(), text: t.string(), items: t.list(inner) }),
  };
  const [field] = fieldsOf(shape);
  const item = fc.record(
    { on: fc.boolean(), day: fc.constantFrom("0001-01-01", "2024-02-29"), ratio: fc.float(), raw: fc.uint8Array() },
    { requiredKeys: ["on", "day", "ratio"] },
  );
  const value = fc.record({
    id: fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n }),
    amount: fc.constantFrom(null, "1.50", "0.12345678901234567890123"),
    text: fc.string({ unit: "binary" }),
    items: fc.array(item),
  });
  const property = fc.property(value, (v) => {
    const words = new Words();
    fieldsEncoder([field], ["v"], "exact")(batchOf([field], [{ v }]))(words, 0);
    const view = new DataView(new ArrayBuffer(4 * words.length));
    words.store(view, 0);
    const writer = new ColumnWriter(field);
    expect(decode(view, 0, writer, 0)).toBe(view.byteLength);
    expect(rowsOf([field], { length: 1, columns: finishColumns([writer], 1) })).toEqual([{ v }]);
    expect(valueCodec(field).read(view, 0)).toEqual(v);
    valueCodec(field).push(words.cut(), v).store(view, 0);
    expect(valueCodec(field).read(view, 0)).toEqual(v);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
