import { expect, test } from "vitest";
import { status } from "../../src/runtime/commands.ts";
import { databaseWith } from "../postgres/loader.ts";
import { feedFor, put } from "./feed.ts";

test("status counts the changes that wait for their parents", async () => {
  const db = await databaseWith(`CREATE TABLE parent (id int PRIMARY KEY);
    CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent)`);
  const feed = await feedFor(db, { child: { waitForParents: true }, parent: {} }, false);
  await feed.load({ child: [put({ id: 1, parent: 1 }), put({ id: 2 }), put({ id: 3, parent: 2 })] });
  expect((await status(feed.program)).waiting).toBe(2);
  await feed.load({ parent: [put({ id: 1 })] });
  expect((await status(feed.program)).waiting).toBe(1);
});
