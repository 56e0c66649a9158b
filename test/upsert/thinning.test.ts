import { expect, onTestFinished, test, vi } from "vitest";
import { Staging } from "../../src/sinks/postgres/staging.ts";
import { databaseWith, ids, texts } from "../postgres/loader.ts";
import { feedFor, put, refused, remove } from "./feed.ts";

/** Gives a function that counts the rows sent to shadows since. */
function staged(): () => number {
  let rows = 0;
  const original = Staging.prototype.write;
  const spy = vi.spyOn(Staging.prototype, "write").mockImplementation(function (this: Staging, ...args) {
    rows += args[2].chunk.offsets.length - 1;
    return original.apply(this, args);
  });
  onTestFinished(() => spy.mockRestore());
  return () => rows;
}

test("of a hot key's changes, only those that leave a trace reach the database", async () => {
  const db = await databaseWith("CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL, pad text)");
  const rows = staged();
  const changes = ids(0, 30_000).map(({ id }) => put({ id: id % 3, n: id, pad: "x".repeat(id % 200) }));
  await (await feedFor(db, { t: {} })).load({ t: [...changes, remove({ id: 0 }), put({ id: 1, n: -1 })] });
  expect(await texts(db, "id, n, length(pad)")).toEqual([
    ["1", "-1", "198"],
    ["2", "29999", "199"],
  ]);
  expect(rows()).toBe(5);
});

test("a change is dropped only for one whose version is no lower", async () => {
  const db = await databaseWith("CREATE TABLE t (id int PRIMARY KEY, v bigint, n int)");
  const rows = staged();
  const versions = [-300, -1, 255, 256, 256, -2];
  await (await feedFor(db, { t: { version: "v" } })).load({ t: versions.map((v, n) => put({ id: 1, v, n })) });
  expect([await texts(db, "v, n"), rows()]).toEqual([[["256", "4"]], 2]);
});

test("if the last change is refused, those before it get their turn", async () => {
  const db = await databaseWith(
    "CREATE TABLE t (id int PRIMARY KEY, v text, n int CHECK (n > 0)); CREATE INDEX ON t (v)",
  );
  const long = Array.from({ length: 400 }, () => crypto.randomUUID()).join();
  const values = [long, "a", "b", long];
  await (await feedFor(db, { t: {} })).load({
    t: [...values.map((v) => put({ id: 1, v, n: 1 })), put({ id: 2, v: "c", n: 0 }), put({ id: 2, v: "d", n: 0 })],
  });
  expect([await texts(db, "id, v"), await refused(db)]).toEqual([[["1", "b"]], ["t@0", "t@3", "t@4", "t@5"]]);
});
