import { expect, test } from "vitest";
import { t } from "../../src/data/t.ts";
import { databaseWith, filled, ids, Loader, like, reasons, start, texts, typed } from "./loader.ts";

const COLUMNS = "FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0 ORDER BY attnum";

test("columns are added and widened with their checkpoint, or not at all", async () => {
  const db = await databaseWith();
  const loader = new Loader(db.url);
  await loader.load([{ id: 0 }]);
  loader.append([{ id: 0.5, more: true }, ...ids(0, 1500).map(() => "broken")]);
  const flooded = await start(loader.program, { checkpointEvery: 60_000 }).outcome;
  expect(flooded).toMatchObject({ error: { code: "FLOOD" } });
  expect(await texts(db, "attname, atttypid::regtype", COLUMNS)).toEqual([["id", "bigint"]]);
  await loader.load([]);
  expect(await texts(db, "id, more")).toEqual([
    ["0", null],
    ["0.5", "true"],
  ]);
  const written = "FROM t, pg_attribute a WHERE id = 0.5 AND attrelid = 't'::regclass AND attname = 'more'";
  expect(await texts(db, "(SELECT xmin FROM onceflow.ledger) = a.xmin", written)).toEqual([["true"]]);
});

test("past the most columns, only the rows that need another are refused", async () => {
  const db = await databaseWith();
  const loader = new Loader(db.url, "t", { maxColumns: 2 });
  await loader.load([{ id: 0 }]);
  await loader.load([{ id: 1, a: 1 }, { id: 2, b: 1 }, { id: 3 }]);
  expect(await texts(db, "attname", COLUMNS)).toEqual([["id"], ["a"]]);
  expect(await reasons(db)).toEqual({ 2: like(/"b".*--max-columns/) });
  expect(await db.count("t")).toBe(3);
});

test("a new table has no more than the most columns either, and its key among them", async () => {
  const db = await databaseWith();
  const shape = { a: t.int32().optional(), b: t.int32().optional(), id: t.int32() };
  const records = [
    { id: 0, a: 1 },
    { id: 1, b: 1 },
  ];
  await typed(db.url, shape, records, { mode: "upsert", key: ["id"], maxColumns: 2 });
  expect(await texts(db, "attname", COLUMNS)).toEqual([["a"], ["id"]]);
  expect(await reasons(db)).toEqual({ 1: like(/"b".*--max-columns/) });
});

test("an upsert notices a narrower column and a trigger that come during its run", async () => {
  const db = await databaseWith("CREATE TABLE t (id int PRIMARY KEY, v numeric(4,2), changes int)");
  const loader = new Loader(db.url, "t", { mode: "upsert" }).append([{ id: 1, v: 1 }]);
  const running = loader.follow();
  await filled(db, 1);
  await db.query(`CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql
      AS 'BEGIN NEW.changes := coalesce(OLD.changes, 0) + 1; RETURN NEW; END';
    CREATE TRIGGER tally BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION tally()`);
  loader.append([2, 3, 4].map((v) => ({ id: 1, v })).concat({ id: 2, v: 0 }));
  await filled(db, 2);
  await db.query("ALTER TABLE t ALTER v TYPE numeric(4,1)");
  loader.append([{ id: 1, v: 1.25 }, { id: 3 }]);
  await running.reported("POSTGRES_TABLE_ALTERED");
  await filled(db, 3);
  expect(await texts(db, "v, changes", "FROM t WHERE id = 1")).toEqual([["4.0", "3"]]);
  expect(await reasons(db)).toEqual({ 5: like(/--round/) });
});
