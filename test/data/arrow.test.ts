import { deepStrictEqual } from "node:assert";
import * as arrow from "apache-arrow";
import fc from "fast-check";
import { expect, test } from "vitest";
import { packRows, unpackRows } from "../../src/checkpoint/packed-rows.ts";
import { fromArrow, toArrow } from "../../src/data/arrow.ts";
import { fromIpc, ipcParts } from "../../src/data/ipc.ts";
import { fieldsOf, t } from "../../src/data/t.ts";
import { batchOf, rowsOf } from "../../src/data/values.ts";
import { SEEDED, table } from "./arbitraries.ts";

const toIpc = (...given: Parameters<typeof ipcParts>) => Buffer.concat(ipcParts(...given));

test("schema, values, null and absent survive Arrow and IPC", () => {
  fc.assert(
    fc.property(table, ({ schema, rows }) => {
      const batch = batchOf(schema, rows);
      deepStrictEqual(rowsOf(schema, fromArrow(schema, toArrow(schema, batch))), rows);
      const stored = fromIpc(toIpc(schema, batch));
      deepStrictEqual(stored.schema, schema);
      deepStrictEqual(rowsOf(schema, stored.batch), rows);
    }),
    { ...SEEDED, numRuns: 200 },
  );
});

test("the library reads our IPC, we read the library's, and packed rows come back compressed or plain", () => {
  fc.assert(
    fc.property(table, fc.string(), ({ schema, rows }, label) => {
      const batch = batchOf(schema, rows);
      const theirs = arrow.tableToIPC(toArrow(schema, batch), "stream");
      deepStrictEqual(rowsOf(schema, fromIpc(theirs).batch), rows);
      const again = arrow.tableToIPC(arrow.tableFromIPC(toIpc(schema, batch)), "stream");
      deepStrictEqual(rowsOf(schema, fromIpc(again).batch), rows);
      for (const plain of [false, true]) {
        const back = unpackRows(packRows({ label, schema, batch }, plain), "It");
        deepStrictEqual([back.label, rowsOf(schema, back.batch)], [label, rows]);
      }
    }),
    { ...SEEDED, numRuns: 100 },
  );
});

test("sliced and chunked tables are read", () => {
  const withoutAbsent = (_: string, value: unknown) => (typeof value === "bigint" ? `${value}` : (value ?? undefined));
  fc.assert(
    fc.property(table, ({ schema, rows }) => {
      const whole = toArrow(schema, batchOf(schema, rows));
      const actual = rowsOf(schema, fromArrow(schema, whole.slice(1).concat(whole.slice(0, 1))));
      const expected = [...rows.slice(1), ...rows.slice(0, 1)];
      expect(JSON.stringify(actual, withoutAbsent)).toBe(JSON.stringify(expected, withoutAbsent));
    }),
    { ...SEEDED, numRuns: 200 },
  );
});

test("Arrow reads our columns in place", () => {
  const schema = fieldsOf({ id: t.int64(), ok: t.bool().optional(), at: t.timestamp(), tags: t.list(t.string()) });
  const batch = batchOf(schema, [
    { id: 1n, ok: true, at: 5000n, tags: ["a", "b"] },
    { id: 2n, at: 0n, tags: [] },
  ]);
  const shown = toArrow(schema, batch);
  expect(shown.getChild("id")?.data[0].values.buffer).toBe(batch.columns[0].values?.buffer);
  expect([...(shown.getChild("ok") ?? [])]).toEqual([true, null]);
  expect(shown.getChild("at")?.get(0)).toBe(5);
  expect([...(shown.getChild("tags")?.get(0) ?? [])]).toEqual(["a", "b"]);
});

test("a table made by Arrow is converted and checked", () => {
  const made = new arrow.Table({
    name: arrow.vectorFromArray(["a", null]),
    count: arrow.vectorFromArray([1, 2]),
    at: arrow.vectorFromArray([1000, 2000], new arrow.TimestampMillisecond()),
  });
  const schema = fieldsOf({ count: t.int64(), name: t.string().optional(), at: t.timestamp() });
  expect(rowsOf(schema, fromArrow(schema, made))).toStrictEqual([
    { count: 1n, name: "a", at: 1_000_000n },
    { count: 2n, at: 2_000_000n },
  ]);
  expect(() => fromArrow(fieldsOf({ name: t.decimal().nullable() }), made)).toThrow(/"name" must be/);
  expect(() => fromArrow(fieldsOf({ other: t.bool() }), made)).toThrow(/"other" is missing/);
  expect(() => fromIpc(arrow.tableToIPC(made))).toThrow(/format/);
});

test("rows with no fields keep their count", () => {
  expect(fromIpc(toIpc([], { length: 3, columns: [] })).batch.length).toBe(3);
});
