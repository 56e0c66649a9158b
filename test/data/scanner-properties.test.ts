import { deepStrictEqual } from "node:assert";
import { isUtf8 } from "node:buffer";
import fc from "fast-check";
import { expect, test } from "vitest";
import { json } from "../../src/data/formats/json/json.ts";
import { rowJson } from "../../src/data/render.ts";
import { t } from "../../src/data/t.ts";
import type { Schema } from "../../src/data/types.ts";
import { batchOf, rowsOf } from "../../src/data/values.ts";
import { numeral, SEEDED, table } from "./arbitraries.ts";
import { decode, recordsOf } from "./records.ts";
import { expectedRow, REFUSED, UNSURE } from "./reference.ts";

function linesOf(schema: Schema, rows: readonly object[]): string[] {
  const batch = batchOf(schema, rows);
  return rows.map((_, row) => rowJson(schema)(batch, row));
}

/** Compares with the reference, before and after the decoder has compiled a layout for the usual lines. */
function compare(schema: Schema, usual: readonly string[], lines: readonly Uint8Array[]) {
  const expected = lines.map((line) => expectedRow(schema, line));
  const decoder = json(schema).decoder(schema.map(({ name }) => name));
  const blind = json(schema).decoder([])(recordsOf(lines));
  for (const round of ["cold", "warm"]) {
    // A usual line between the others keeps the layout in use.
    const mixed = lines.flatMap((line) => (round === "warm" ? [line, usual[0] ?? ""] : [line]));
    const step = mixed.length / lines.length;
    const { batch, refused } = decoder(recordsOf(mixed));
    const actual: unknown[] = mixed.map(() => REFUSED);
    for (const [i, row] of rowsOf(schema, batch).entries()) actual[batch.origins[i]] = row;
    for (const [i, row] of expected.entries()) if (row !== UNSURE) deepStrictEqual(actual[i * step], row);
    expect(batch.length + refused.length).toBe(mixed.length);
    expect(refused.filter(({ row }) => row % step === 0).map(({ reason }) => reason)).toEqual(
      blind.refused.map(({ reason }) => reason),
    );
    decoder(recordsOf(Array(150).fill(usual).flat()));
  }
  return expected;
}

test("rendered rows read back the same", () => {
  fc.assert(
    fc.property(table, ({ schema, rows }) => {
      const many = Array(40).fill(rows).flat();
      deepStrictEqual(decode(schema, linesOf(schema, many)).results, many);
    }),
    { ...SEEDED, numRuns: 100 },
  );
});

test.each(["int32", "int64", "float32", "float64", "decimal"] as const)("any number as %s", (kind) => {
  const edges = [2n ** 31n, 2n ** 32n, 3n * 10n ** 9n, 2n ** 53n, 2n ** 63n, 2n ** 64n].flatMap((edge) =>
    [-2n, -1n, 0n, 1n].flatMap((step) => [`${edge + step}`, `-${edge + step}`, `${edge + step}.0`]),
  );
  const short = fc.stringMatching(/^-?(0|[1-9]\d{0,10})(\.\d{1,9})?$/);
  const texts = [...edges, ...fc.sample(fc.oneof(numeral, short), { ...SEEDED, numRuns: 3000 })];
  const lines = texts.flatMap((text) => [`{"v":${text}}`, `{"v":"${text}"}`]).map((line) => Buffer.from(line));
  expect(compare([t[kind]().field("v")], ['{"v":1}'], lines)).not.toContain(UNSURE);
});

test("numbers at and beside the middle of two float32 values round once", () => {
  const patterns = [0, 0x7f7fffff, ...fc.sample(fc.integer({ min: 0, max: 0x7f7ffffe }), { ...SEEDED, numRuns: 500 })];
  const lines = patterns.flatMap((bits) => {
    const [low, high] = new Float32Array(Uint32Array.of(bits, bits + 1).buffer);
    const middle = (low + Math.min(high, 2 ** 128)) / 2;
    const exact = BigInt(middle * 2 ** 150) * 5n ** 150n * 10n ** 60n;
    return [`${exact}e-210`, `${exact + 1n}e-210`, `-${exact - 1n}e-210`, `${middle}`].map((n) =>
      Buffer.from(`{"v":${n}}`),
    );
  });
  expect(compare([t.float32().field("v")], ['{"v":1}'], lines)).not.toContain(UNSURE);
});

test("exactly the valid UTF-8 sequences are taken", () => {
  const tails = [0x41, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0];
  const sequences = Array.from({ length: 128 }, (_, i) => 0x80 + i).flatMap((lead) =>
    tails.flatMap((b) => [0x41, 0x80, 0xbf].flatMap((c) => [0x41, 0x80].map((d) => Buffer.of(lead, b, c, d)))),
  );
  for (const key of ["v", "skipped"]) {
    const lines = sequences.map((bytes) => Buffer.concat([Buffer.from(`{"${key}":"`), bytes, Buffer.from('"}')]));
    const { results } = decode([t.string().optional().field("v")], lines);
    expect(results.map((result) => typeof result !== "string")).toEqual(sequences.map((bytes) => isUtf8(bytes)));
  }
});
