import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { connect } from "node:net";
import { dirname } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { kafkaTool, startKafka } from "../../src/testing/services/kafka.ts";
import { startPostgres } from "../../src/testing/services/postgres.ts";
import { query, scratchDatabase } from "../support/database.ts";
import { lacksKafka, scratchTopic, withAdmin } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { lacks } from "../support/programs.ts";

async function listens(port: number): Promise<boolean> {
  const socket = connect(port, "127.0.0.1");
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

describe("PostgreSQL", () => {
  test("is durable and UTF8, keeps its rows over both kinds of stop, and leaves nothing", async () => {
    const server = await startPostgres();
    onTestFinished(server.close);
    const settings = "SELECT current_setting('fsync') AS fsync, current_setting('server_encoding') AS encoding";
    expect(await query(server.url, settings)).toEqual([{ fsync: "on", encoding: "UTF8" }]);
    await query(server.url, "CREATE TABLE t AS SELECT 1 AS n");
    for (const mode of ["immediate", "fast"] as const) {
      await server.stop(mode);
      expect(await listens(server.port)).toBe(false);
      await server.start();
      expect(server.log().includes("automatic recovery")).toBe(mode === "immediate");
      expect(await query(server.url, "TABLE t")).toEqual([{ n: 1 }]);
    }
    await server.close();
    expect([await listens(server.port), existsSync(dirname(server.data))]).toEqual([false, false]);
  });

  test("ends when its parent's whole process group is killed", async () => {
    const module = new URL("../../dist/testing/services/postgres.js", import.meta.url);
    const script = `console.log(JSON.stringify(await (await import("${module}")).startPostgres()))`;
    const parent = spawn(process.execPath, ["--input-type=module", "-e", script], { detached: true });
    onTestFinished(() => void parent.kill("SIGKILL"));
    const { port, data } = JSON.parse(String(await once(parent.stdout, "data")));
    expect(await listens(port)).toBe(true);
    process.kill(-(parent.pid as number), "SIGKILL");
    await until("the folder to go", () => !existsSync(dirname(data)));
    expect(await listens(port)).toBe(false);
  });

  test("says why it did not start", async () => {
    await expect(startPostgres({ settings: { no_such_setting: 1 } })).rejects.toThrow(/no_such_setting/);
  });

  test("a scratch database counts the rows of a table that may not exist yet", async () => {
    const db = await scratchDatabase();
    expect(await db.count("t")).toBe(0);
    expect(await db.query("CREATE TABLE t AS SELECT 1 AS n; TABLE t")).toEqual([{ n: 1 }]);
    expect(await db.count("t")).toBe(1);
  });
});

describe("Kafka", () => {
  test.skipIf(lacksKafka())("a scratch topic spreads values over its partitions", async () => {
    const topic = await scratchTopic({ partitions: 2 });
    await topic.produce(["a", "b", "c"]);
    const ends = await withAdmin((admin) => admin.fetchTopicOffsets(topic.name));
    expect(Object.fromEntries(ends.map(({ partition, high }) => [partition, high]))).toEqual({ 0: "2", 1: "1" });
    expect(await topic.committed("nobody")).toEqual([-1, -1]);
  });

  test.skipIf(lacks("java", "mvn"))("keeps its records over a kill", { timeout: 240_000 }, async () => {
    const server = await startKafka();
    onTestFinished(server.close);
    const topic = await scratchTopic({ brokers: server.brokers });
    await topic.produce(["a", "b"]);
    await server.kill();
    await server.start();
    const offsets = await kafkaTool("GetOffsetShell", ["--bootstrap-server", server.brokers[0], "--topic", topic.name]);
    expect(offsets.trim()).toBe(`${topic.name}:0:2`);
    await server.close();
    expect(await listens(Number(server.brokers[0].split(":")[1]))).toBe(false);
  });
});
