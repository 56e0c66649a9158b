import fc from "fast-check";
import { expect, test } from "vitest";
import { timestampText, timeText } from "../../src/data/calendar.ts";
import { batchJson } from "../../src/data/render.ts";
import { type Type, t } from "../../src/data/t.ts";
import type { Schema } from "../../src/data/types.ts";
import { batchOf } from "../../src/data/values.ts";
import { SEEDED, table, text } from "./arbitraries.ts";
import { decode } from "./records.ts";

function written(schema: Schema, rows: readonly object[], lines = false): string[] {
  const { bytes, offsets } = batchJson(schema, { lines })(batchOf(schema, rows));
  expect(bytes.buffer.byteLength).toBe(offsets[rows.length]);
  return rows.map((_, row) => Buffer.from(bytes.subarray(offsets[row], offsets[row + 1])).toString());
}

function spells<V>(type: Type, values: V[], plain: (value: V) => string): void {
  const rows = values.map((v) => ({ v }));
  expect(written([type.field("v")], rows)).toEqual(values.map((v) => `{"v":${plain(v)}}`));
}

test("a batch as JSON reads back to the same rows", () => {
  fc.assert(
    fc.property(table, ({ schema, rows }) => {
      expect(decode(schema, written(schema, rows)).results).toEqual(rows);
    }),
    SEEDED,
  );
});

test("numbers, times and text are spelled as plain code spells them", () => {
  const around = (values: bigint[]) => values.flatMap((n) => [n - 1n, n, n + 1n, 1n - n, -n, -n - 1n]);
  const powers = Array.from({ length: 18 }, (_, power) => 10n ** BigInt(power));
  spells(t.int64(), [...around([...powers, 2n ** 31n, 2n ** 32n, 2n ** 53n]), -(2n ** 63n)], String);
  const midnights = [0n, 1n, 19_844n, 52_124n, 52_125n, 104_249n, 700_000n].map((day) => day * 86_400_000_000n);
  spells(t.timestamp(), around([...midnights, ...powers.slice(0, 17)]), (v) => `"${timestampText(v)}Z"`);
  spells(t.time(), [0n, 10n, 500_000n, 86_399_999_999n, 86_400_000_000n], (v) => `"${timeText(Number(v))}"`);
  const long = ["\u0001".repeat(100_000), `${"é".repeat(5_000_000)}"`, "\u007f\u2028"];
  spells(t.string(), [...fc.sample(text, SEEDED), ...long], JSON.stringify);
});

test("a row as a line has no line break but its last", () => {
  const schema = [t.list(t.json()).field("j"), t.string().optional().field("s")];
  const rows = [{ j: ['{\r\n"a": "\\n"\n}'], s: "\n" }, { j: [] }];
  expect(written(schema, rows, true)).toEqual(['{"j":[{  "a": "\\n" }],"s":"\\n"}\n', '{"j":[]}\n']);
});
