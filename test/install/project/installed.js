import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { idempotentSink } from "onceflow";
import { checkSink } from "onceflow/testing";

function npx(...args) {
  const { status, stdout, stderr } = spawnSync("npx", ["--no", "--", ...args], { encoding: "utf8", timeout: 120_000 });
  assert.equal(status, 0, stdout + stderr);
  return stdout + stderr;
}

const linesOf = (path) => readFileSync(path, "utf8").trim().split("\n");

test("the demo loses and doubles nothing", () => {
  assert.match(npx("onceflow", "demo"), /lost +0\n +duplicated +0\n/);
});

test("load fills a table, and adds nothing when it is run again", () => {
  const load = () => npx("onceflow", "load", "orders.jsonl", "duckdb:shop.duckdb", "--table", "orders");
  const rows = () => JSON.parse(load().trim().split("\n").at(-1)).rows;
  assert.deepEqual([rows(), rows()], [linesOf("orders.jsonl").length, 0]);
});

test("a pipeline compiles against the package's types, and mistakes do not", () => {
  npx("tsc");
});

test("that pipeline runs", () => {
  npx("onceflow", "run", "sales.ts");
  const rows = readdirSync("out/per_minute").flatMap((name) => linesOf(`out/per_minute/${name}`));
  assert.deepEqual(rows.sort(), linesOf("expected.jsonl"));
});

test("the conformance suite passes a sound plugin, and fails one that keeps repeats", async () => {
  const check = (keyOf) =>
    checkSink({
      create() {
        const rows = new Map();
        const write = async (changes) => {
          for (const change of changes) rows.set(keyOf(change), change.json);
        };
        return { target: () => idempotentSink({ write }), read: async () => [...rows.values()] };
      },
    });
  await check(({ key }) => key);
  await assert.rejects(
    check(() => Symbol()),
    /replay/,
  );
});
