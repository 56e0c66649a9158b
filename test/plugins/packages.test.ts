import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli } from "../support/cli.ts";
import { scratchFolder } from "../support/scratch.ts";

const PLUGIN = `
import { appendFileSync } from "node:fs";
import { idempotentSink } from "onceflow";
export default (path) => idempotentSink({
  write: (changes, { table }) => appendFileSync(path, changes.map((c) => [table, c.op, c.id, c.json].join(" ") + "\\n").join("")),
});`;

function project(): string {
  const cwd = scratchFolder();
  const folder = join(cwd, "node_modules/@acme/sink");
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "package.json"), JSON.stringify({ type: "module", exports: { import: "./main.js" } }));
  writeFileSync(join(folder, "main.js"), PLUGIN);
  writeFileSync(join(cwd, "empty.js"), "export default {};");
  const events = [
    { op: "c", before: null, after: { id: 1, name: "Ann" } },
    { op: "d", before: { id: 1 }, after: null },
  ];
  writeFileSync(join(cwd, "in.jsonl"), events.map((event) => `${JSON.stringify({ ...event, source: {} })}\n`).join(""));
  return cwd;
}

const load = (cwd: string, target: string) =>
  runCli(["load", "in.jsonl", target, "--table", "users", "--format", "debezium", "--key", "id"], { cwd });

test("a package is a target of load, and gets deletes", async () => {
  const cwd = project();
  const result = await load(cwd, "plugin:@acme/sink#out.txt");
  expect(result.code, result.stdout + result.stderr).toBe(0);
  expect(readFileSync(join(cwd, "out.txt"), "utf8")).toBe(
    'users upsert [1] {"id":1,"name":"Ann"}\nusers delete [1] {"id":1}\n',
  );
});

test.each([
  ["plugin:./missing.ts", "There is no plugin file"],
  ["plugin:@acme/missing", "Cannot load the plugin @acme/missing"],
  ["plugin:empty.js", "does not export a target by default"],
  ["http://127.0.0.1:1/#bach=1", "takes batch, concurrency"],
])("%s is wrong usage", async (target, message) => {
  const { code, stdout, stderr } = await load(project(), target);
  expect([code, stdout + stderr]).toEqual([2, expect.stringContaining(message)]);
});
