import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach } from "vitest";
import { json, pipeline, postgres, type Stream, t } from "../../src/index.ts";
import { MemorySource } from "../../src/testing/index.ts";
import { type Database, scratchDatabase } from "../support/database.ts";
import { scratchFolder } from "../support/scratch.ts";
import { rows } from "./running.ts";

export const Item = t.record({ id: t.int32(), qty: t.int32(), at: t.timestamp() });
export type Item = { id: number; qty: number; at: bigint };
export const item = (id: number, qty: unknown, second = 0) => JSON.stringify({ id, qty, at: new Date(second * 1000) });

/** Importing this module gives a test file a database, emptied before each test. */
export let db: Database;
beforeAll(async () => {
  db = await scratchDatabase();
});
afterAll(() => db.drop());
beforeEach(async () => {
  await db.query(`DROP SCHEMA IF EXISTS onceflow, public CASCADE; CREATE SCHEMA public;
    CREATE TABLE strict (id int, qty int CONSTRAINT small CHECK (qty < 10), at timestamptz)`);
});

export const table = (name: string, options = {}) => postgres(db.url).table(name, options);
export const relax = () => db.query("ALTER TABLE strict DROP CONSTRAINT small");
export const ids = (name: string) => rows(db, `SELECT id FROM ${name}`);

export function items(records: string[], declare: (stream: Stream<Item>) => void) {
  const source = new MemorySource({ format: json(Item), records });
  return Object.assign(
    pipeline("items", (p) => declare(p.from(source))),
    { source },
  );
}

export function fileWith(name: string, content: string | Uint8Array): string {
  const path = join(scratchFolder(), name);
  writeFileSync(path, content);
  return path;
}
