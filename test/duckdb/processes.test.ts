import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ids, lines } from "../postgres/loader.ts";
import { runCli, startCli } from "../support/cli.ts";
import { until } from "../support/poll.ts";
import { releaseAfterTest } from "../support/scratch.ts";
import { DuckFile } from "./file.ts";

const text = (records: readonly object[]) => `${lines(records).join("\n")}\n`;
const decided = (line: Record<string, unknown>) => line.event === "checkpoint";

test("a lead that is killed again and again, and loses its state folder, loads each row once", async () => {
  const file = await DuckFile.with("CREATE TABLE t (id int CHECK (id % 1000 <> 1))");
  const input = join(file.folder, "in.jsonl");
  const args = ["load", input, `duckdb:${file.path}`, "--table", "t", "--checkpoint-every", "10ms"];
  let written = 0;
  const feed = () => {
    appendFileSync(input, text(ids(written, written + 1000)));
    written += 1000;
  };
  feed();
  for (const delay of [0, 15, 40]) {
    const loader = startCli([...args, "--follow"], { cwd: file.folder });
    await loader.logged(decided);
    const feeding = setInterval(feed, 5);
    await until("more checkpoints", () => loader.logs.filter(decided).length > 2).finally(() =>
      setTimeout(clearInterval, delay, feeding),
    );
    await new Promise((wake) => setTimeout(wake, delay));
    expect((await loader.stop("SIGKILL")).signal).toBe("SIGKILL");
    if (delay === 15) rmSync(join(file.folder, ".onceflow"), { recursive: true });
    feed();
  }
  expect((await runCli(args, { cwd: file.folder })).code).toBe(3);
  const good = written - written / 1000;
  expect(await file.rows("SELECT count(*), count(DISTINCT id) AS ids FROM t")).toEqual([`${good}|${good}`]);
  expect(await file.rows("SELECT count(*), count(DISTINCT origin) AS origins FROM onceflow.dead_letters")).toEqual([
    `${written / 1000}|${written / 1000}`,
  ]);
});

test("a locked file is named with its holder and waited for, and an idle stream lets a reader in", async () => {
  const file = await DuckFile.with("CREATE TABLE t (id int)");
  const input = join(file.folder, "in.jsonl");
  writeFileSync(input, text(ids(0, 2)));
  const loader = startCli(["load", input, `duckdb:${file.path}`, "--table", "t", "--follow"]);
  await loader.logged(decided);
  const script = `import { DuckDBInstance } from "@duckdb/node-api";
    const open = () => DuckDBInstance.create(process.argv[1], { access_mode: "READ_ONLY" }).catch(() => new Promise((wake) => setTimeout(wake, 200)).then(open));
    globalThis.held = await (await open()).connect();
    console.log(String((await held.runAndReadAll("SELECT count(*) FROM t")).getRows()));
    process.stdin.resume();`;
  const reader = spawn(process.execPath, ["--input-type=module", "-e", script, file.path]);
  releaseAfterTest(() => reader.kill());
  expect(String(await once(reader.stdout, "data"))).toBe("2\n");
  appendFileSync(input, text(ids(2, 3)));
  const waiting = await loader.logged(({ code }) => code === "FILE_LOCKED");
  expect(JSON.stringify(waiting)).toMatch(new RegExp(`${file.path} is locked by .*\\(pid ${reader.pid}\\)`));
  const before = loader.logs.length;
  reader.stdin.end();
  await until("the next checkpoint", () => loader.logs.slice(before).some(decided));
  expect((await loader.stop()).code).toBe(0);
  expect(await file.rows()).toEqual(["0", "1", "2"]);
});
