import { expect, test } from "vitest";
import { feedFor, refused } from "../upsert/feed.ts";
import { databaseWith, ids } from "./loader.ts";

const TABLE = `(id int, doc jsonb, more jsonb DEFAULT '[]')`;
const docs = (count: number) =>
  ids(0, count).map(({ id }) => ({ id, doc: id % 2 ? { pad: "é".repeat(500), id } : null }));
const WHOLE = `count(*)::int AS rows, count(*) FILTER (WHERE more = '[]' AND
  CASE id % 2 WHEN 1 THEN doc = jsonb_build_object('pad', repeat('é', 500), 'id', id) ELSE doc IS NULL END)::int AS right`;

test.for([1, 3000, 5999])(
  "jsonb that only the server rejects, at record %i, takes no other row with it",
  async (at) => {
    const db = await databaseWith(`CREATE TABLE t ${TABLE}; CREATE TABLE u ${TABLE}`);
    const feed = await feedFor(db, { t: { mode: "append" }, u: { mode: "append" } });
    const bad = (docs(6000) as (object | string)[]).with(at, `{"id":${at},"doc":{"n":1e999999}}`);
    await feed.load({ t: bad, u: docs(3000) });
    expect(await db.query(`SELECT ${WHOLE} FROM t UNION ALL SELECT ${WHOLE} FROM u`)).toEqual([
      { rows: 5999, right: 5999 },
      { rows: 3000, right: 3000 },
    ]);
    expect(await refused(db)).toEqual([`t@${at}`]);
  },
);
