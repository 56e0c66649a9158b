import pg from "pg";
import { describe, expect, test } from "vitest";
import { scratchDatabase } from "../support/database.ts";
import { brokers, lacksKafka } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { scratchFolder } from "../support/scratch.ts";
import { Fleet } from "./fleet.ts";
import { dump, orders } from "./orders.ts";
import { setting } from "./setting.ts";
import { FAULTS, trial } from "./trial.ts";

describe.skipIf(lacksKafka())("three processes with six shards", () => {
  test("give one process's output through a kill, a freeze, a leave, a join and both cuts", {
    timeout: 600_000,
  }, async () => {
    const { faults, windows } = await trial(1, 1, brokers[0], process.env.DATABASE_URL as string);
    expect(faults.toSorted()).toEqual(Object.keys(FAULTS).sort());
    expect(windows).toBeGreaterThan(1000);
  });
});

test.skipIf(lacksKafka())("a kill in the middle of reshard leaves the old shards whole", async (context) => {
  const { topic, db, name } = await setting(context, 4);
  const fleet = new Fleet({ broker: brokers[0], topic: topic.name, url: db.url, name, folder: scratchFolder() });
  context.onTestFinished(() => fleet.close());
  const exitOf = async (...args: Parameters<Fleet["command"]>) => (await fleet.command(...args)).ended;
  await topic.produce(orders(0, 1000));
  expect(await exitOf(["run", "--until-end", "--shards", "2"])).toBe(0);

  // The history is written after the state has moved, and before the new shards' entries.
  const blocker = new pg.Client(db.url).on("error", () => {});
  await blocker.connect();
  await blocker.query("BEGIN; LOCK onceflow.history");
  const resharding = await fleet.command(["reshard", "--shards", "3"]);
  const waiting = "SELECT FROM pg_locks WHERE relation = 'onceflow.history'::regclass AND NOT granted";
  await until("reshard to wait for the history", async () => (await db.query(waiting)).length > 0);
  await resharding.stop("SIGKILL");
  await blocker.end();

  await topic.produce(orders(1000, 2000));
  const reference = await scratchDatabase();
  const alone = exitOf(["run", "--until-end"], { url: reference.url, name: `${name}-alone` });
  expect(await exitOf(["run", "--until-end", "--shards", "3"])).toBe(2);
  expect([await exitOf(["run", "--until-end", "--shards", "2"]), await alone]).toEqual([0, 0]);
  expect(await db.count("per_sku")).toBeGreaterThan(400);
  expect(await dump(db, "per_sku")).toEqual(await dump(reference, "per_sku"));
});
