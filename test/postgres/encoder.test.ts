import fc from "fast-check";
import { expect, test } from "vitest";
import type { DataType, ScalarKind } from "../../src/data/types.ts";
import { databaseWith } from "./loader.ts";
import { connect } from "./sink.ts";

const SEED = 20_240_501;

/** A value as user code gives it, and as text that the server reads with no help from the encoder. */
type Sample = readonly [value: unknown, text: string];

const plain = <T>(values: fc.Arbitrary<T>) =>
  values.map((value): Sample => [value, Object.is(value, -0) ? "-0" : String(value)]);
const digits = (maxLength: number) => fc.string({ unit: fc.constantFrom(..."0001234599"), minLength: 1, maxLength });
const text = fc.oneof(
  fc.string({ unit: "binary", maxLength: 6 }),
  fc.string({ unit: fc.constantFrom(...'a "\\{},ä😀\0'), maxLength: 200, size: "max" }),
  fc.constant("NULL"),
);
const decimal = (length: number, exponent: number) =>
  fc
    .tuple(
      fc.constantFrom("", "-"),
      digits(length),
      fc.option(digits(length), { freq: 3 }),
      fc.option(fc.integer({ min: -exponent, max: exponent }), { freq: 2 }),
    )
    .map(
      ([sign, whole, fraction, power]) =>
        `${sign}${BigInt(whole)}${fraction === null ? "" : `.${fraction}`}${power === null ? "" : `e${power}`}`,
    );
const moment = (zone: string) =>
  fc
    .tuple(
      fc.date({ min: new Date("0001-01-01"), max: new Date("9999-12-31"), noInvalidDate: true }),
      fc.oneof(fc.constant(0), fc.nat(999)),
    )
    .map(
      ([date, micros]): Sample => [
        BigInt(date.getTime()) * 1000n + BigInt(micros),
        `${date.toISOString().slice(0, -1)}${String(micros).padStart(3, "0")}${zone}`,
      ],
    );
const quoted = (element: string | null) => (element === null ? "NULL" : `"${element.replace(/["\\]/g, "\\$&")}"`);
const list = (samples: fc.Arbitrary<Sample>) =>
  fc
    .array(fc.option(samples), { maxLength: 4 })
    .map(
      (items): Sample => [
        items.map((item) => (item ? item[0] : null)),
        `{${items.map((item) => quoted(item ? item[1] : null))}}`,
      ],
    );

const field = (name: string, type: DataType) => ({ name, type, nullable: true, optional: true });
const listOf = (kind: ScalarKind): DataType => ({ kind: "list", item: field("item", { kind }) });

/** The column's type, the type that holds any sample unchanged, the field's type, and samples. */
const COLUMNS: [string, string, ScalarKind | DataType, fc.Arbitrary<Sample>][] = [
  ["bool", "bool", "bool", plain(fc.boolean())],
  ["int2", "int4", "int32", plain(fc.integer({ min: -33_000, max: 33_000 }))],
  ["int4", "int4", "int32", plain(fc.integer())],
  ["int8", "int8", "int64", plain(fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n }))],
  ["float4", "float4", "float32", plain(fc.float())],
  ["float8", "float8", "float64", plain(fc.double())],
  ["numeric", "numeric", "decimal", plain(fc.oneof(decimal(5, 9), decimal(40, 300)))],
  ["numeric(7,3)", "numeric", "decimal", plain(decimal(4, 2))],
  ["text", "text", "string", plain(text)],
  ["varchar(4)", "text", "string", plain(text)],
  [
    "bytea",
    "bytea",
    "bytes",
    fc.uint8Array({ maxLength: 200, size: "max" }).map((bytes) => [bytes, `\\x${Buffer.from(bytes).toString("hex")}`]),
  ],
  [
    "uuid",
    "uuid",
    "string",
    plain(
      fc.oneof(
        fc.uuid(),
        fc
          .tuple(fc.uuid(), fc.nat(36), fc.constantFrom("", "-", "g", "A"))
          .map(([id, at, to]) => id.slice(0, at) + to + id.slice(at + 1)),
      ),
    ),
  ],
  ["date", "date", "date", plain(moment("").map(([, iso]) => iso.slice(0, 10)))],
  [
    "time",
    "time",
    "time",
    moment("").map(([micros, iso]) => [
      (((micros as bigint) % 86_400_000_000n) + 86_400_000_000n) % 86_400_000_000n,
      iso.slice(11),
    ]),
  ],
  ["timestamp", "timestamp", "localTimestamp", moment("")],
  ["timestamptz(3)", "timestamptz", "timestamp", moment("Z")],
  ["jsonb", "jsonb", "json", plain(fc.json({ maxDepth: 2 }).map((value) => `[${value}]`))],
  ["text[]", "text[]", listOf("string"), list(plain(text))],
  ["text[]", "text[]", "string", list(plain(text)).map(([, literal]) => [literal, literal])],
  ["numeric(7,3)[]", "numeric[]", listOf("decimal"), list(plain(decimal(3, 1)))],
  ["timestamptz[]", "timestamptz[]", listOf("timestamp"), list(moment("Z"))],
];

/** Loads rows of samples, and compares each with what the server makes of its text: the same value, or a refusal if that would change. */
async function check(columns: typeof COLUMNS, rows: readonly (readonly (Sample | null | undefined)[])[]) {
  const db = await databaseWith(`CREATE TABLE t (id int, ${columns.map(([type], i) => `c${i} ${type}`)});
    CREATE TABLE expected (LIKE t);
    CREATE FUNCTION take(id int, sent text[]) RETURNS void LANGUAGE plpgsql AS $$ DECLARE r expected; BEGIN
      r.id := id;
      ${columns.map(([, wide], i) => `r.c${i} := sent[${i + 1}]::${wide}; ASSERT r.c${i} IS NOT DISTINCT FROM sent[${i + 1}]::${wide};`).join("\n")}
      INSERT INTO expected SELECT r.*;
    EXCEPTION WHEN data_exception OR assert_failure THEN NULL; END $$`);
  const sent = rows
    .map((row, id) => ({ id, texts: row.map((sample) => sample?.[1] ?? null) }))
    .filter(({ texts }) => !texts.some((one) => one?.includes("\0")));
  await db.query("SELECT take(id, texts) FROM json_to_recordset($1) AS r (id int, texts text[])", [
    JSON.stringify(sent),
  ]);

  const fields = columns.map(([, , type], i) => field(`c${i}`, typeof type === "string" ? { kind: type } : type));
  const copy = await connect(db.url, { schema: [field("id", { kind: "int32" }), ...fields] });
  const encode = await copy.claim();
  const { transaction, commit } = copy.begin();
  let refused = 0;
  for (let at = 0, size = 0; at < rows.length; at += size, size = 2 * size + 1) {
    const objects = rows.slice(at, at + size).map((row, i) => ({
      id: at + i,
      ...Object.fromEntries(row.map((sample, c) => [`c${c}`, sample ? sample[0] : sample])),
    }));
    const encoded = encode(objects);
    refused += encoded.refused.length;
    await transaction.write(0, encoded.chunk);
  }
  refused += (await transaction.prepare()).length;
  await commit();
  const read = (table: string) => db.query(`SELECT r::text FROM ${table} r ORDER BY id`);
  const loaded = await read("t");
  expect(loaded).toEqual(await read("expected"));
  expect(loaded.length + refused).toBe(rows.length);
  expect(loaded.length).toBeGreaterThan(rows.length / 10);
}

const cell = (samples: fc.Arbitrary<Sample>, weight: number) =>
  fc.oneof({ arbitrary: samples, weight }, { arbitrary: fc.constantFrom(null, undefined), weight: 2 });

test.each(COLUMNS)(`%s agrees with the server's own reading (%#, seed ${SEED})`, async (...column) => {
  await check([column], fc.sample(fc.tuple(cell(column[3], 20)), { seed: SEED, numRuns: 1000 }));
});

test(`all types agree in one row, with gaps (seed ${SEED})`, async () => {
  await check(
    COLUMNS,
    fc.sample(fc.tuple(...COLUMNS.map((column) => cell(column[3], 1))), { seed: SEED, numRuns: 1500 }),
  );
});
