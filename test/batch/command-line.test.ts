import { cpSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { runCli } from "../support/cli.ts";
import { type Database, scratchDatabase } from "../support/database.ts";
import { lacksKafka, scratchTopic } from "../support/kafka.ts";
import { scratchFolder } from "../support/scratch.ts";

const example = (name: string) => fileURLToPath(new URL(`../../examples/${name}`, import.meta.url));
const KILLER = `--import=${new URL("killer.mjs", import.meta.url).href}`;

async function site(name: string, more: Record<string, string> = {}) {
  const [db, cwd] = [await scratchDatabase(), scratchFolder()];
  cpSync(example("data"), join(cwd, "data"), { recursive: true });
  await db.query(readFileSync(example("data/shop.sql"), "utf8"));
  const env = { DATABASE_URL: db.url, DATA: join(cwd, "data"), ...more };
  return {
    db,
    data: env.DATA,
    cli: (verb: string, ...flags: string[]) => runCli([verb, example(name), ...flags], { cwd, env }),
    async kill(at: string, ...flags: string[]) {
      const killer = { ...env, NODE_OPTIONS: KILLER, KILL_AT: at };
      const result = await runCli(["run", example(name), ...flags], { cwd, env: killer });
      expect(result.signal, `${at}: ${result.stderr}`).toBe("SIGKILL");
      return result;
    },
  };
}

async function tablesOf(db: Database) {
  const tables = await db.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1");
  // The nightly report notes when it was made.
  const rowsOf = async (table: unknown) => [
    table,
    await db.query(`SELECT (to_jsonb(t) - '${table === "report" ? "at" : ""}')::text FROM ${table} t ORDER BY 1`),
  ];
  return Promise.all(tables.map(({ tablename }) => rowsOf(tablename)));
}

async function streamed(name: string, flags: string[] = [], env = {}) {
  const { db, cli } = await site(name, env);
  expect((await cli("run", ...flags)).code).toBe(0);
  const tables = await tablesOf(db);
  expect(tables).toHaveLength(name === "nightly.ts" ? 4 : 2);
  return tables;
}

test.for(["order-lines.ts", "nightly.ts"])("%s gives the same staged as streamed", async (name) => {
  const { db, cli } = await site(name);
  const [result, tables] = await Promise.all([cli("run", "--staged"), streamed(name)]);
  expect(result.code, result.stderr).toBe(0);
  expect(await tablesOf(db)).toEqual(tables);
});

test.skipIf(lacksKafka())(
  "sales.ts, killed in each stage, reads Kafka no more once it is spooled, and gives the same",
  async () => {
    const topic = await scratchTopic();
    await topic.produce(readFileSync(example("data/orders.jsonl"), "utf8").trim().split("\n"));
    const env: Record<string, string> = { ORDERS_TOPIC: topic.name };
    const { db, cli, kill } = await site("sales.ts", env);
    const flags = ["--staged", "--until-end"];
    const [tables] = await Promise.all([
      streamed("sales.ts", ["--until-end"], env),
      kill("kafka:.*=completed", ...flags),
    ]);
    await kill("eventTime.*=completed", ...flags);
    // A run that read the topic again would find this.
    await topic.produce(['{"id":99,"sku":"tea","qty":1,"at":"2024-05-01T11:00:00Z"}']);
    for (const step of ["filter.*", "derive.*", "per-minute"]) await kill(`${step}=completed`, ...flags);
    const { stages } = (await cli("status", "--json", ...flags)).logs[0].staged as { stages: Record<string, string>[] };
    expect(stages.map(({ state, rows }) => `${state} ${rows}`)).toEqual([
      ...["completed 6", "completed 6", "completed 5", "completed 5"],
      ...["running 3", "pending undefined"],
    ]);
    await kill("postgres:.*=completed", ...flags);
    const result = await cli("run", ...flags);
    expect(result.code, result.stderr).toBe(0);
    expect(result.logs.filter(({ code }) => code === "STAGE_SKIPPED")).toHaveLength(5);
    expect(await tablesOf(db)).toEqual(tables);
  },
);

const counts = (db: Database) =>
  Promise.all(["orders", "customers", "prices", "report", "failures"].map((table) => db.count(table)));

test("nightly.ts, killed between each action's commit and the journal, has each effect once", async () => {
  const { db, cli, kill } = await site("nightly.ts");
  await kill("extract/orders=running");
  await kill("extract/orders=completed");
  await kill("extract=completed");
  await kill("prices=completed");
  const replaced = await db.query("SELECT xmin::text FROM prices");
  expect(replaced).toHaveLength(2);
  await kill("report=completed");
  expect(await db.count("report")).toBe(1);
  const [status, clear] = await Promise.all([cli("status"), cli("clear")]);
  expect(status.stdout).toMatch(/has not ended[\s\S]*prices +completed[\s\S]*report +running/);
  expect(clear).toMatchObject({ code: 1, stdout: expect.stringContaining("--yes") });

  expect((await cli("run")).code).toBe(0);
  expect(await counts(db)).toEqual([6, 2, 2, 1, 0]);
  expect(await db.query("SELECT xmin::text FROM prices")).toEqual(replaced);

  // The next night.
  expect((await cli("run")).code).toBe(0);
  expect(await counts(db)).toEqual([6, 2, 2, 2, 0]);
  expect(await db.query("SELECT xmin::text FROM prices")).not.toEqual(replaced);
});

test("nightly.ts takes its failure branch once, and --retry goes on from what failed", async () => {
  const { db, data, cli, kill } = await site("nightly.ts");
  renameSync(join(data, "prices.jsonl"), join(data, "away"));
  await kill("alert/row=completed", "--staged");
  const failed = await cli("run", "--staged");
  expect(failed).toMatchObject({ code: 1, stderr: expect.stringContaining("--retry") });
  expect(await counts(db)).toEqual([6, 2, 0, 0, 1]);
  expect(await db.query("SELECT * FROM failures")).toEqual([
    { action: "prices", message: expect.stringContaining("prices.jsonl") },
  ]);
  renameSync(join(data, "away"), join(data, "prices.jsonl"));
  const retried = await cli("run", "--staged", "--retry");
  expect(retried.code, retried.stderr).toBe(0);
  expect(retried.logs).toContainEqual(expect.objectContaining({ action: "extract", earlier: true }));
  expect(await counts(db)).toEqual([6, 2, 2, 1, 1]);
});
