import { deepStrictEqual } from "node:assert";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { parquetReadObjects } from "hyparquet";
import { compressors } from "hyparquet-compressors";
import { expect, test } from "vitest";
import { scaler } from "../../src/data/scaled.ts";
import { fieldsOf } from "../../src/data/t.ts";
import { type Field, folder, type ParquetOptions, type Schema, t } from "../../src/index.ts";
import { numeral, rows as rowsFor, SEEDED, table } from "../data/arbitraries.ts";
import { scratchFolder } from "../support/scratch.ts";
import { duck, filesIn, parquetRows } from "./read.ts";
import { open } from "./session.ts";

async function written(schema: Schema, options: ParquetOptions, ...batches: object[][]) {
  const root = scratchFolder();
  const refused = await (await open(folder(root).parquet("t", options), schema)).commit(1, ...batches);
  const files = `${root}/t/*.parquet`;
  return { refused, files, read: (where?: string) => parquetRows(join(root, "t"), schema, where) };
}

/** DuckDB renames fields that are empty or differ only in case. */
function renamed(field: Field, i: number): Field {
  const { type } = field;
  if (type.kind === "list") return { ...field, name: `f${i}`, type: { ...type, item: renamed(type.item, 0) } };
  return {
    ...field,
    name: `f${i}`,
    type: type.kind === "record" ? { ...type, fields: type.fields.map(renamed) } : type,
  };
}

function absentAsNull({ type }: Pick<Field, "type">, value: unknown): unknown {
  if (value === undefined || value === null) return null;
  if (type.kind === "list") return (value as unknown[]).map((item) => absentAsNull(type.item, item));
  if (type.kind !== "record") return value;
  const row = value as Record<string, unknown>;
  return Object.fromEntries(type.fields.map((field) => [field.name, absentAsNull(field, row[field.name])]));
}

test("DuckDB reads rows of any schema back exactly", async () => {
  for (const [seed, sample] of fc.sample(table, { ...SEEDED, numRuns: 60 }).entries()) {
    const fields = sample.schema.map(renamed);
    const batches = fc.sample(rowsFor(fields), { seed, numRuns: 3 });
    const { read } = await written(fields, { decimals: "text" }, ...batches);
    const expected = batches.flat().map((row) => absentAsNull({ type: { kind: "record", fields } }, row));
    deepStrictEqual(await read(), expected);
  }
});

const ORDER = fieldsOf({ id: t.int32(), sku: t.string().nullable(), paid: t.bool(), tags: t.list(t.int32()) });
const orders = (first: number, count: number) =>
  Array.from({ length: count }, (_, i) => first + i).map((id) => ({
    id,
    sku: id % 5 ? `é${id % 97}` : null,
    paid: id % 3 === 0,
    tags: Array.from({ length: id % 3 }, () => id),
  }));
/** Some fill a block, and some wait for more. */
const MIXED = [orders(0, 3), orders(3, 5000), orders(5003, 4000), orders(9003, 200), orders(9203, 1)];

test.each(["zstd", "snappy", "gzip", "none"] as const)("Parquet with the compression %s", async (compression) => {
  const { read, files } = await written(ORDER, { compression }, ...MIXED);
  deepStrictEqual(await read(), MIXED.flat());
  const codec = compression === "none" ? "UNCOMPRESSED" : compression.toUpperCase();
  const [[file, ...found]] = await duck(
    "SELECT DISTINCT file_name, compression, row_group_id FROM parquet_metadata($1)",
    files,
  );
  expect(found).toEqual([codec, "0"]);
  const { buffer } = new Uint8Array(readFileSync(file as string));
  deepStrictEqual(await parquetReadObjects({ file: buffer, compressors }), MIXED.flat());
});

test.each([
  ["none", ".jsonl"],
  ["gzip", ".jsonl.gz"],
  ["zstd", ".jsonl.zst"],
] as const)("JSON Lines with the compression %s", async (compression, extension) => {
  const root = scratchFolder();
  await (await open(folder(root).jsonl("t", { compression }), ORDER)).commit(1, ...MIXED);
  expect(filesIn(join(root, "t")).map((name) => name.replace(/^[^.]*/, ""))).toEqual([extension]);
  const lines = await duck("SELECT json::text FROM read_ndjson_objects($1)", `${root}/t/*`);
  deepStrictEqual(
    lines.flat(),
    MIXED.flat().map((row) => JSON.stringify(row)),
  );
});

test("row groups are large, and their statistics lead a reader to every row", async () => {
  const batch = (first: number) => Array.from({ length: 2 ** 16 }, (_, i) => ({ n: first + i }));
  const batches = Array.from({ length: 9 }, (_, i) => batch((i - 4) * 2 ** 16));
  const { files, read } = await written(fieldsOf({ n: t.int32() }), {}, ...batches);
  expect(
    await duck("SELECT row_group_num_rows, stats_min_value, stats_max_value FROM parquet_metadata($1)", files),
  ).toEqual([
    ["524288", "-262144", "262143"],
    ["65536", "262144", "327679"],
  ]);
  expect(await read("n IN (-262144, 327679)")).toEqual([{ n: -262144 }, { n: 327679 }]);
});

test("statistics follow each type's order, and are left out where they could mislead", async () => {
  const schema = fieldsOf({
    i: t.int64(),
    d: t.decimal(),
    s: t.string().nullable(),
    f: t.float64(),
    nan: t.float32(),
    long: t.string(),
  });
  const rows = [
    { i: 2n ** 31n, d: "-0.5", s: "z", f: 0, nan: 1, long: "a" },
    { i: -1n, d: "10", s: "é", f: Infinity, nan: NaN, long: "z".repeat(2000) },
    { i: 2n ** 32n, d: "9", s: null, f: Infinity, nan: 2, long: "b" },
  ];
  const { files, read } = await written(schema, { decimals: [4, 1] }, rows);
  expect(
    await duck("SELECT stats_min_value, stats_max_value, stats_null_count FROM parquet_metadata($1)", files),
  ).toEqual([
    ["-1", "4294967296", "0"],
    ["-0.5", "10.0", "0"],
    ["z", "é", "1"],
    ["-0.0", expect.toBeOneOf(["inf", null]), "0"],
    [null, null, "0"],
    [null, null, "0"],
  ]);
  expect(await read("nan > 5")).toEqual([rows[1]]);
});

test("a decimal that its type cannot hold refuses its row alone", async () => {
  const schema = fieldsOf({ price: t.decimal(), lines: t.list(t.record({ tax: t.decimal() })), raw: t.decimal() });
  const row = (price: string, ...taxes: string[]) => ({ price, lines: taxes.map((tax) => ({ tax })), raw: "1e999" });
  const rows = [row("1e20"), row("-0.000000000000000001", "1", "99.9"), row("1", "1", "0.05", "100"), row("5")];
  const decimals = { lines: [3, 1], raw: "text" } as const;
  const { refused, read } = await written(schema, { decimals }, rows);
  expect(refused).toEqual([
    { row: 0, reason: expect.stringMatching(/^Field "price" has more than 20 digits before the point.*--decimals/) },
    { row: 2, reason: expect.stringMatching(/^Field "lines\[\].tax" has more than 1 digits? after.*--round/) },
  ]);
  expect(await read()).toEqual([rows[1], rows[3]]);
  const rounded = await written(schema, { decimals, round: true }, [
    row("1", "0.05", "-0.25", "0.004"),
    row("1", "99.95"),
  ]);
  expect(await rounded.read()).toEqual([row("1", "0.1", "-0.3", "0")]);
});

test("decimals are scaled as by plain arithmetic", () => {
  const short = fc.stringMatching(/^-?(0|[1-9]\d{0,9})(\.\d{1,6})?$/);
  const type = fc
    .integer({ min: 1, max: 38 })
    .chain((precision) => fc.tuple(fc.constant(precision), fc.nat(precision)));
  const property = fc.property(fc.oneof(numeral, short), type, fc.boolean(), (text, [precision, scale], round) => {
    const [mantissa, exponent = 0] = text.replace(/^-/, "").split(/e/i);
    const [whole, fraction = ""] = mantissa.split(".");
    const one = 10n ** 200n;
    const exact = BigInt(whole + fraction) * 10n ** BigInt(200 + scale + Number(exponent) - fraction.length);
    const size = (exact + (round ? one / 2n : 0n)) / one;
    const misfit = size >= 10n ** BigInt(precision) ? "large" : !round && exact % one ? "inexact" : undefined;
    const words = new Int32Array(4);
    const found = scaler(precision, scale, round)(Buffer.from(text), 0, text.length, words);
    const [low, high] = new BigUint64Array(words.buffer);
    expect(found ?? BigInt.asIntN(128, (high << 64n) + low)).toBe(misfit ?? (text[0] === "-" ? -size : size));
  });
  fc.assert(property, { ...SEEDED, numRuns: 3000 });
});
