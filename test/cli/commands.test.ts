import { execFileSync } from "node:child_process";
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CLI } from "../support/cli.ts";
import { lines, workspace } from "./workspace.ts";

test("status shows what is loaded, what is left and what was refused, and creates nothing", async () => {
  const { run, load, db, cwd } = await workspace({ "in.jsonl": `${lines({ id: 1 }, { id: 2 })}oops\n` });
  expect((await run("status", ...load)).stdout).toContain("No checkpoint yet");
  expect(await db.query("SELECT FROM pg_tables WHERE schemaname IN ('public', 'onceflow')")).toEqual([]);

  await run("load", ...load);
  appendFileSync(join(cwd, "in.jsonl"), lines({ id: 3 }));
  const { code, stdout } = await run("status", ...load, "--json");
  expect(code).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({
    checkpoint: { epoch: expect.any(Number) },
    totals: { records: 3, rows: 2, deadLetters: 1 },
    sources: [{ unit: "bytes", lag: 9 }],
    waiting: 0,
    deadLetters: { count: 1 },
    conflicts: [],
  });
  expect((await run("status", ...load)).stdout).toMatch(/9 bytes behind.*23 bytes read +lag 9.*1 dead letter/s);
});

test("a stop prints a command that a shell can run, which previews and then needs --yes", async () => {
  const { run, db, cwd } = await workspace({ "Ann's $1.jsonl": lines({ id: 1 }) });
  const load = ["Ann's $1.jsonl", db.url, "--table", "t"];
  await run("load", ...load);
  writeFileSync(join(cwd, load[0]), lines({ id: 7 }, { id: 8 }));
  const stop = await run("load", ...load, "--follow");
  expect(stop.summary, stop.stderr).toMatchObject({ exitCode: 1, outcome: "conflict" });
  expect((await run("status", ...load)).code).toBe(1);

  const { password } = new URL(db.url);
  if (password) expect(stop.stderr).not.toContain(`:${password}@`);
  const paste = (message: string) => {
    const [, command] = /^ +(?:npx )?(onceflow .*)$/m.exec(message) ?? [];
    const script = `onceflow() { "$NODE" "$CLI" "$@"; echo "exit $?"; }; ${command}`;
    const env = { ...process.env, NODE: process.execPath, CLI, PGPASSWORD: decodeURIComponent(password) };
    return execFileSync("sh", ["-c", script], { cwd, env, encoding: "utf8" });
  };
  const preview = paste(stop.summary?.message);
  expect(preview).toMatch(/If accepted: .*--yes\nexit 1/s);
  expect((await run("load", ...load)).code).toBe(1);
  expect(paste(preview)).toMatch(/accepted and recorded.*exit 0/s);
  expect((await run("load", ...load)).code).toBe(0);
  expect(await db.query("SELECT id::int FROM t ORDER BY id")).toEqual([{ id: 1 }, { id: 7 }, { id: 8 }]);
  expect((await run("resolve", ...load)).stdout).toContain("nothing to resolve");
});

test("a dropped table stops the load until that is resolved", async () => {
  const { run, load, db, cwd } = await workspace({ "in.jsonl": lines({ id: 1 }) });
  await run("load", ...load);
  await db.query("DROP TABLE t");
  appendFileSync(join(cwd, "in.jsonl"), lines({ id: 2 }));
  expect((await run("load", ...load)).summary).toMatchObject({ outcome: "conflict" });
  expect((await run("resolve", ...load, "--yes")).code).toBe(0);
  expect((await run("load", ...load)).code).toBe(0);
  expect(await db.query("SELECT id::int FROM t")).toEqual([{ id: 2 }]);
});

test("reset refuses while a reload would double rows", async () => {
  const { run, load, db } = await workspace({ "in.jsonl": lines({ id: 1 }) });
  const rowsAfterLoad = () => run("load", ...load).then(() => db.count("t"));
  expect(await rowsAfterLoad()).toBe(1);
  expect(await run("reset", ...load)).toMatchObject({ code: 1, stdout: expect.stringContaining("would double") });
  expect(await rowsAfterLoad()).toBe(1);
  expect((await run("reset", ...load, "--yes")).code).toBe(0);
  expect(await rowsAfterLoad()).toBe(2);
  for (const emptying of ["TRUNCATE t", "DROP TABLE t"]) {
    await db.query(emptying);
    expect((await run("reset", ...load)).code).toBe(0);
    expect(await rowsAfterLoad()).toBe(1);
  }
});
