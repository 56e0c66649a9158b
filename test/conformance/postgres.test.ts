import { afterAll, beforeAll, expect, test } from "vitest";
import { postgres } from "../../src/index.ts";
import { checkSink, type SinkPlace, type SinkSetting } from "../../src/testing/index.ts";
import { type Database, scratchDatabase } from "../support/database.ts";
import { uniqueName } from "../support/scratch.ts";

let db: Database;
beforeAll(async () => {
  db = await scratchDatabase();
});
afterAll(() => db.drop());

/** JSON as Onceflow reads it has bytes in base64. */
const READ = `to_jsonb(t) || jsonb_build_object('a_bytes', translate(encode(a_bytes, 'base64'), E'\\n', ''))`;

async function create({ schema, key }: SinkSetting): Promise<SinkPlace> {
  const table = uniqueName();
  const notes = schema.some(({ name }) => name === "note");
  const id = key ? "id int PRIMARY KEY" : "id int";
  if (notes) await db.query(`CREATE TABLE ${table} (${id}, note text CHECK (note <> 'refuse me'))`);
  return {
    target: () => postgres(db.url).table(table, key ? { mode: "upsert", key } : {}),
    async read() {
      const rows = await db.query(`SELECT (${notes ? "to_jsonb(t)" : READ})::text AS row FROM ${table} t`);
      return rows.map(({ row }) => row as string);
    },
  };
}

test.each(["lead", "follower"] as const)("PostgreSQL passes the sink suite as a %s", async (role) => {
  const { passed } = await checkSink({ role, create, changes: true, refuses: true });
  expect(passed).toContain(role === "lead" ? "fence" : "zombie");
});
