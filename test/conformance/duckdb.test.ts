import { expect, test } from "vitest";
import { duckdb } from "../../src/sinks/duckdb/duckdb.ts";
import { checkSink, type SinkPlace, type SinkSetting } from "../../src/testing/index.ts";
import { DuckFile } from "../duckdb/file.ts";

/** JSON as Onceflow reads it has bytes in base64, and times in ISO 8601. DuckDB's own would round numbers. */
function spelled(name: string, type: string): string {
  const column = `"${name}"`;
  if (type === "BLOB") return `to_json(to_base64(${column}))`;
  if (type === "FLOAT") return `to_json(${column}::text)`;
  if (type.startsWith("TIMESTAMP")) return `to_json(replace(replace(${column}::text, ' ', 'T'), '+00', 'Z'))`;
  if (type.startsWith("DECIMAL")) return `regexp_replace(${column}::text, '\\.?0*$', '')`;
  return type === "JSON" ? column : `to_json(${type === "DOUBLE" ? `${column}::text` : column})`;
}

async function create({ schema, key }: SinkSetting): Promise<SinkPlace> {
  const file = new DuckFile();
  const id = key ? "id int PRIMARY KEY" : "id int";
  if (schema.some(({ name }) => name === "note"))
    await file.query(`CREATE TABLE t (${id}, note text CHECK (note <> 'refuse me'))`);
  return {
    target: () => duckdb(file.path).table("t", key ? { mode: "upsert", key } : {}),
    async read() {
      const columns = await file.query("SELECT column_name AS name, column_type AS type FROM (DESCRIBE t)");
      const members = columns.map(
        ({ name, type }) => `'"${name}":' || coalesce(${spelled(`${name}`, `${type}`)}::text, 'null')`,
      );
      return file.rows(`SELECT '{' || concat_ws(',', ${members}) || '}' FROM t`);
    },
  };
}

test.each(["lead", "follower"] as const)("DuckDB passes the sink suite as a %s", async (role) => {
  const { passed } = await checkSink({ role, create, changes: true, refuses: true });
  expect(passed).toContain(role === "lead" ? "fence" : "zombie");
});
