import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { parquet } from "../../src/data/formats/parquet/parquet.ts";
import { t } from "../../src/data/t.ts";
import { noWaiting, scratchFile } from "../file/reader.ts";
import { scratchFolder } from "../support/scratch.ts";
import { INFER, Load } from "./loading.ts";

const fixture = (name: string) => fileURLToPath(new URL(`parquet/${name}.parquet`, import.meta.url));
const inferring = (path: string) => new Load(path, (schema) => parquet(schema, INFER));
const hundred = Array.from({ length: 100 }, (_, i) => ({ id: BigInt(i + 1), name: `n${(i + 1) % 7}` }));

test.each(["scalars", "scalars-v2"])("every value of %s is exact", async (name) => {
  const { rows, types, letters } = await inferring(fixture(name)).run();
  expect(letters).toEqual([]);
  const columns = Object.entries(types).map(([field, kind]) => [field, [kind, ...rows.map((row) => row[field])]]);
  expect(Object.fromEntries(columns)).toEqual({
    i8: ["int32", -128, 127, null],
    u32: ["int64", 0n, 2n ** 32n - 1n, null],
    i64: ["int64", -(2n ** 63n), 2n ** 53n + 1n, null],
    u64: ["decimal", "1", "18446744073709551615", null],
    f32: ["float32", Math.fround(0.1), -Infinity, null],
    f64: ["float64", 0.1, Number.NaN, null],
    d9: ["decimal", "-0.05", "1234567.80", null],
    d38: ["decimal", "-1234567890123456789012345678.0123456789", "0.0000000000", null],
    text: ["string", 'é "q"\n😀', "", null],
    bin: ["bytes", Uint8Array.of(0, 255), Uint8Array.of(), null],
    flag: ["bool", true, false, null],
    day: ["date", "1969-12-31", "2024-01-31", null],
    t_ms: ["time", 1000n, 86399999000n, null],
    t_ns: ["time", 1n, 86399999999n, null],
    ms: ["timestamp", -1000n, 1706695200123000n, null],
    us: ["timestamp", -1n, 253402300799999999n, null],
    ns: ["timestamp", -1n, 1706695200123456n, null],
    wall: ["localTimestamp", 0n, 1706695200123456n, null],
  });
});

test("INT96 is a timestamp", async () => {
  expect((await inferring(fixture("int96")).run()).rows).toEqual([
    { ns: -1n },
    { ns: 1706695200123456n },
    { ns: null },
  ]);
});

test("nested values are exact JSON, or the declared type", async () => {
  expect((await inferring(fixture("nested")).run()).rows).toEqual([
    {
      lines: '[{"id":9223372036854775807,"__proto__":1.50,"a.b":["é",null]},null]',
      tags: '{"__proto__":1,"é":null}',
      grid: "[[1],[],null]",
    },
    { lines: "[]", tags: "{}", grid: "[[2,3]]" },
    { lines: null, tags: null, grid: null },
  ]);
  const Row = t.record({ LINES: t.list(t.record({ id: t.int64() }).nullable()).nullable() });
  const { rows } = await new Load(fixture("nested"), () => parquet(Row)).run();
  expect(rows).toEqual([{ LINES: [{ id: 2n ** 63n - 1n }, null] }, { LINES: [] }, { LINES: null }]);
});

test("a file that DuckDB wrote", async () => {
  expect((await inferring(fixture("duckdb")).run()).rows).toEqual([
    {
      id: 7,
      uuid: "0f8fad5b-d9cb-469f-a165-70867728950e",
      doc: '{"n": 12345678901234567890.10}',
      span: "P1M2DT3.5S",
      price: "12.345",
      nest: '{"a":[1,2],"b":{"1":"x"}}',
      at: 1706695200000001n,
    },
  ]);
});

test.each(["none", "snappy", "gzip", "brotli", "zstd", "lz4", "deltas"])("compression: %s", async (codec) => {
  expect((await inferring(fixture(codec)).run()).rows).toEqual(hundred);
});

test("a load that stops after every piece, in the middle of row groups, has each row once", async () => {
  const load = inferring(fixture("many"));
  for (let before = -1; before < load.pieces; await load.run({ pieces: 1 })) before = load.pieces;
  expect(load.pieces).toBeGreaterThan(3);
  expect(load.rows.length).toBe(60_000);
  expect(load.rows.every(({ id }, i) => id === BigInt(i + 1))).toBe(true);
});

test("a bad value refuses its row alone", async () => {
  const { rows, letters } = await inferring(fixture("bad-values")).run();
  expect(rows).toEqual([{ text: "ok", day: "1970-01-01" }]);
  expect(letters).toMatchObject([
    { origin: "bad-values.parquet:2", reason: 'Field "text" is not valid UTF-8.' },
    { origin: "bad-values.parquet:3", payload: '{"text":"late","day":"out of range: 2147483647 days"}' },
  ]);
});

test("the files of a folder may differ in columns and types", async () => {
  noWaiting();
  const folder = scratchFolder();
  copyFileSync(fixture("duckdb"), join(folder, "1.parquet"));
  copyFileSync(fixture("zstd"), join(folder, "2.parquet"));
  writeFileSync(join(folder, "_SUCCESS"), "{}");
  const { rows, types } = await inferring(folder).run();
  expect(types).toMatchObject({ id: "int64", name: "string", price: "decimal" });
  expect(rows.slice(1)).toEqual(hundred);
});

test("a column that the schema lacks is refused on request", async () => {
  const { letters } = await new Load(fixture("none"), () =>
    parquet(t.record({ id: t.int32() }), { newFields: "refuse" }),
  ).run();
  expect(letters.length).toBe(100);
  expect(letters[0].reason).toMatch(/"name" is not in the schema/);
});

const whole = readFileSync(fixture("none"));
test.for<[string, Uint8Array, RegExp]>([
  ["truncated", whole.subarray(0, -30), /a.parquet is a truncated Parquet file/],
  ["a changed value", Buffer.from(whole).fill(9, 100, 101), /a.parquet is damaged.* row 1: a page fails its checksum/],
  ["a broken footer", Buffer.from(whole).fill(255, whole.length - 200, whole.length - 8), /damaged.*in its footer/],
  ["text", Buffer.from("id,name\n1,a\n"), /a.parquet is not a Parquet file/],
])("%s stops the run with no row", async ([, bytes, message], { expect }) => {
  noWaiting();
  const load = inferring(scratchFile(bytes, "a.parquet"));
  await expect(load.run()).rejects.toThrow(message);
  expect(load.rows).toEqual([]);
});
