import { expect, test } from "vitest";
import { feedFor, refused } from "../upsert/feed.ts";
import { databaseWith, ids } from "./loader.ts";

const COUNT = 3000;
const PAD = "x".repeat(500);
const shuffled = ids(0, COUNT).map(({ id }) => (id * 7) % COUNT);

test.for<[string, (n: number) => unknown]>([
  ["int", (n) => n - 1000],
  ["bigint", (n) => (n - 1000) * 2 ** 30],
  ["timestamptz", (n) => new Date(Date.UTC(1999, 11, 1) + n * 3_600_000)],
  ["uuid", (n) => `${(n * 2 ** 20).toString(16).padStart(8, "0")}-0000-7000-8000-000000000000`],
])("appends go in by rising %s key, with all their values", async ([type, key]) => {
  const db = await databaseWith(`CREATE TABLE t (pad text, note text DEFAULT 'none', id ${type} PRIMARY KEY, n int)`);
  const records = shuffled.map((n) => ({ pad: PAD, id: key(n), n, ...(n % 2 === 0 && { note: `${n}` }) }));
  await (await feedFor(db, { t: { mode: "append" } })).load({ t: records });
  const rows = await db.query("SELECT n, note, pad FROM t ORDER BY ctid");
  expect(rows).toEqual(ids(0, COUNT).map(({ id: n }) => ({ n, note: n % 2 === 0 ? `${n}` : "none", pad: PAD })));
});

test("of two appends with one key, the first in the source is taken", async () => {
  const db = await databaseWith("CREATE TABLE t (id int PRIMARY KEY, n int, pad text)");
  const records = [...shuffled, 7].map((id, n) => ({ id, n, pad: PAD }));
  await (await feedFor(db, { t: { mode: "append" } })).load({ t: records });
  const rows = await db.query("SELECT count(*)::int, max(n) FILTER (WHERE id = 7) AS n FROM t");
  expect([rows, await refused(db)]).toEqual([[{ count: COUNT, n: 1 }], [`t@${COUNT}`]]);
});
