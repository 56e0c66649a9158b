import { expect, test } from "vitest";
import { databaseWith, filled, like, reasons, start, texts } from "../postgres/loader.ts";
import { until } from "../support/poll.ts";
import { feedFor, put, refused, remove, truncate } from "./feed.ts";

const family = (action = "") =>
  databaseWith(`CREATE TABLE parent (id int PRIMARY KEY, email text UNIQUE);
    CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent ${action}, v text)`);
const WAITING = { child: { waitForParents: true }, parent: { waitForParents: true } };

test.for(["", "ON DELETE RESTRICT", "ON DELETE CASCADE", "DEFERRABLE INITIALLY DEFERRED"])(
  "parents go in first and out last, and an orphan is a dead letter: %s",
  async (action) => {
    const db = await family(action);
    const feed = await feedFor(db, { child: {}, parent: {} });
    await feed.load({ child: [put({ id: 1, parent: 1 })], parent: [put({ id: 1, email: "a" })] });
    await feed.load({ parent: [put({ id: 1, email: "b" })] });
    expect(await db.count("child")).toBe(1);
    // The new parent takes the email of one that can go only after its child.
    await feed.load({
      parent: [remove({ id: 1 }), remove({ id: 1 }), put({ id: 2, email: "b" })],
      child: [put({ id: 1, v: "last" }), remove({ id: 1 }), put({ id: 2, parent: 2 }), put({ id: 3, parent: 9 })],
    });
    expect(await texts(db, "id, email", "FROM parent")).toEqual([["2", "b"]]);
    expect(await texts(db, "id, parent", "FROM child")).toEqual([["2", "2"]]);
    expect(await refused(db)).toEqual(["child@4"]);
  },
);

test.for(["CASCADE", "SET NULL"])("change data is refused while a key is ON DELETE %s", async (action) => {
  const db = await family(`ON DELETE ${action}`);
  const feed = await feedFor(db, WAITING);
  const message = expect.stringMatching(/parent .* child, .* child_parent_fkey\. Make the key ON DELETE NO ACTION/);
  expect(await feed.run({ parent: [put({ id: 1 })] })).toMatchObject({ error: { code: "UPSERT_CASCADES", message } });
  await db.query("ALTER TABLE child DROP CONSTRAINT child_parent_fkey, ADD FOREIGN KEY (parent) REFERENCES parent");
  await feed.load();
  expect(await db.count("parent")).toBe(1);
});

test("a delete that a deferred key refuses leaves its row for the next change to update", async () => {
  const db = await family("INITIALLY DEFERRED");
  await db.query("INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1, 1)");
  await (await feedFor(db, { parent: {} })).load({
    parent: [remove({ id: 1 }), put({ id: 1, email: "a" }), remove({ id: 1 })],
  });
  expect(await texts(db, "id, email", "FROM parent")).toEqual([["1", "a"]]);
  expect(await refused(db)).toEqual(["parent@0", "parent@2"]);
});

test("tables that are truncated together are filled again", async () => {
  const db = await family();
  const feed = await feedFor(db, { parent: {}, child: {} });
  await feed.load({
    parent: [put({ id: 1 }), put({ id: 2 })],
    child: [put({ id: 1, parent: 1 }), put({ id: 2, parent: 2 })],
  });
  await feed.load({
    parent: [put({ id: 3 }), truncate(), put({ id: 1 })],
    child: [put({ id: 3, parent: 3 }), truncate(), put({ id: 5, parent: 1 })],
  });
  expect([await texts(db, "id", "FROM parent"), await texts(db, "id", "FROM child")]).toEqual([[["1"]], [["5"]]]);
  expect(await refused(db)).toEqual([]);
});

test("a child waits for its parent across runs and a changed table, with its key's later changes behind it", async () => {
  const db = await family();
  const feed = await feedFor(db, WAITING, false);
  await feed.load({ child: [put({ id: 1, parent: 1, v: "1" }), put({ id: 2 }), put({ id: 1, v: "2" })] });
  await db.query("ALTER TABLE child ALTER parent TYPE bigint");
  await feed.load({ child: [put({ id: 1, v: "3" })] });
  expect(await texts(db, "id", "FROM child")).toEqual([["2"]]);
  await feed.load({ parent: [put({ id: 1 })] });
  expect(await texts(db, "id, parent, v", "FROM child ORDER BY id")).toEqual([
    ["1", "1", "3"],
    ["2", null, null],
  ]);

  await feed.load({ parent: [remove({ id: 1 })] });
  expect(await db.count("parent")).toBe(1);
  await feed.load({ child: [remove({ id: 1 })] });
  expect(await db.count("parent")).toBe(0);
  expect(await refused(db)).toEqual([]);
  const kept = await db.query(
    "SELECT tablename FROM pg_tables WHERE schemaname = 'onceflow' AND tablename ~ '^p.{16}_'",
  );
  expect(kept.length).toBeGreaterThan(0);
  for (const { tablename } of kept) expect(await db.count(`onceflow.${tablename}`)).toBe(0);
});

test("changes that wait follow a renamed column, and are not rounded by a narrowed one", async () => {
  const db = await family();
  await db.query("ALTER TABLE child ADD price numeric(4,2)");
  const feed = await feedFor(db, WAITING, false);
  await feed.load({ child: [1.5, 1.25].map((price, id) => put({ id, parent: 1, v: "kept", price })) });
  await db.query("ALTER TABLE child RENAME v TO note; ALTER TABLE child ALTER price TYPE numeric(4,1)");
  await feed.load({ parent: [put({ id: 1 })] });
  expect(await texts(db, "id, note, price", "FROM child")).toEqual([["0", "kept", "1.5"]]);
  expect(await reasons(db)).toEqual({ 1: like(/"price".*--round/) });
});

test("an orphan is a dead letter with its origin and payload once the input is drained", async () => {
  const db = await family();
  const feed = await feedFor(db, WAITING, false);
  const orphan = '{"$change":0, "id":1, "parent":7}';
  await feed.load({ child: [put({ id: 2 }), orphan, put({ id: 1, v: "later" })] });
  const outcome = await feed.load({}, { drain: true });
  expect(outcome.committed.deadLetters).toBe(1);
  expect(await texts(db, "origin, convert_from(payload,'UTF8'), reason", "FROM onceflow.dead_letters")).toEqual([
    ["memory:child[0]@1", orphan, expect.stringMatching(/foreign key/)],
  ]);
  expect(await texts(db, "id, v", "FROM child ORDER BY id")).toEqual([
    ["1", "later"],
    ["2", null],
  ]);
});

test("with no more input, a waiting child finds a parent from elsewhere, and an orphan's time runs out", async () => {
  const db = await family();
  const feed = await feedFor(db, { child: { waitForParents: 1500 } });
  feed.append({ child: [put({ id: 1, parent: 1 }), put({ id: 2, parent: 2 })] });
  const running = start(feed.program, { until: "follow" });
  expect(await running.reported("POSTGRES_CHANGES_WAIT")).toMatch(/public.child/);
  await db.query("INSERT INTO parent VALUES (1)");
  await filled(db, 1, "child");
  await until("the dead letter", () => db.count("onceflow.dead_letters"), 20_000);
  expect(await refused(db)).toEqual(["child@1"]);
});
