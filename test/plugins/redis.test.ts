import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { createClient } from "@redis/client";
import { checkSink } from "onceflow/testing";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import redisSink from "../../examples/redis-sink.ts";
import { freePort } from "../../src/testing/services/server.ts";
import { runCli, startCli } from "../support/cli.ts";
import { until } from "../support/poll.ts";
import { lacks } from "../support/programs.ts";
import { scratchFolder, uniqueName } from "../support/scratch.ts";

const PLUGIN = fileURLToPath(new URL("../../examples/redis-sink.ts", import.meta.url));

test("the example has under 60 lines, and both examples import only the public API", () => {
  const texts = ["redis-sink", "paged-api"].map((name) => readFileSync(PLUGIN.replace("redis-sink", name), "utf8"));
  expect(texts[0].split("\n").length).toBeLessThan(60);
  expect(new Set(texts.join().match(/(?<=from ")[^"]+/g))).toEqual(new Set(["@redis/client", "onceflow"]));
});

describe.skipIf(lacks("redis-server"))("the Redis example", () => {
  let [folder, url] = ["", ""];
  let server: ChildProcess;

  async function ask<T>(use: (client: ReturnType<typeof createClient>) => Promise<T>): Promise<T> {
    const client = await createClient({ url, socket: { reconnectStrategy: false } })
      .on("error", () => {})
      .connect();
    return use(client as never).finally(() => client.destroy());
  }
  const rowsOf = (table: string) => ask((client) => client.hVals(`{${table}}:rows`));

  async function start(): Promise<void> {
    const durable = ["--appendonly", "yes", "--appendfsync", "always", "--dir", folder];
    server = spawn("redis-server", ["--bind", "127.0.0.1", "--port", new URL(url).port, ...durable], {
      stdio: "ignore",
    });
    await until("Redis", () => rowsOf("none").catch(() => undefined));
  }
  async function kill(): Promise<void> {
    server.kill("SIGKILL");
    await once(server, "exit");
  }

  beforeAll(async () => {
    [folder, url] = [scratchFolder(), `redis://127.0.0.1:${await freePort()}`];
    await start();
  });
  afterAll(async () => {
    await kill();
    rmSync(folder, { recursive: true });
  });

  test("passes the sink suite", async () => {
    const { passed } = await checkSink({
      changes: true,
      create({ key }) {
        const table = uniqueName();
        return { target: () => redisSink(url).table(table, { key }), read: () => rowsOf(table) };
      },
    });
    expect(passed).toContain("versions");
  });

  test("is a target of load, and holds each row once though both it and Redis are killed", async () => {
    const cwd = scratchFolder();
    const lines = (first: number) => Array.from({ length: 5000 }, (_, i) => `{"n":${(first + i) % 7000}}`);
    const write = (name: string, first: number) => writeFileSync(join(cwd, name), `${lines(first).join("\n")}\n`);
    const args = ["load", "*.jsonl", `plugin:${PLUGIN}#${url}`, "--table", "t", "--checkpoint-every", "50ms"];
    write("a.jsonl", 0);
    const first = startCli([...args, "--follow"], { cwd });
    await until("the first rows", async () => (await rowsOf("t")).length > 0);
    await kill();
    write("b.jsonl", 5000);
    await first.logged((line) => String(line.message).includes("The redis sink failed"));
    await start();
    await until("more rows", async () => (await rowsOf("t")).length > 5000);
    await first.stop("SIGKILL");
    const second = await runCli(args, { cwd });
    expect(second.code, second.stdout + second.stderr).toBe(0);
    expect((await rowsOf("t")).sort()).toEqual([...lines(0), ...lines(5000)].sort());
  });
});
