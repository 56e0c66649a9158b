import { ChaosServers, chaos, reportText } from "onceflow/testing";
import { afterAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { scratchDatabase } from "../support/database.ts";
import { brokers, lacksKafka, scratchTopic } from "../support/kafka.ts";
import { FOLLOWED, LOTTERY, pipelineFile, RELOADS, SEED, UPSERTS } from "./cases.ts";

const servers = new ChaosServers({ brokers });
afterAll(() => servers.close());

describe(`with SEED=${SEED}`, { timeout: 600_000 }, () => {
  test.skipIf(lacksKafka())("a reader never sees two tables disagree, with Math.random() on 2 workers", async () => {
    const faults = [
      "kill",
      "kill",
      "kill-worker",
      "kill-worker",
      "kill-after-prepare",
      "kill-after-decide",
      "delete-state",
    ] as const;
    const report = await chaos({ ...LOTTERY, faults, servers, seed: SEED });
    expect(report.problems, reportText(report)).toEqual([]);
    expect(report.checks).toContainEqual(
      expect.objectContaining({ name: "invariants", detail: expect.stringMatching(/^1 at each of [\d,]{2,} reads/) }),
    );
  });

  test.skipIf(lacksKafka()).for([
    ["upserts", UPSERTS, ["kill-after-prepare", "kill-worker", "lose-commit-reply"]],
    ["reloads", RELOADS, ["kill-after-decide", "kill-worker", "lose-commit-reply"]],
  ] as const)("%s are applied once, and show whole", async ([, options, faults]) => {
    const report = await chaos({ ...options, faults, servers, seed: SEED });
    expect(report.problems, reportText(report)).toEqual([]);
    expect(report.checks).toContainEqual(expect.objectContaining({ name: "reader", status: "passed" }));
  });

  test("a file reaches a lead and a follower once", async () => {
    const faults = ["kill-before-follow", "kill-after-replay", "lose-commit-reply", "crash-postgres"] as const;
    const report = await chaos({ ...FOLLOWED, faults, servers, seed: SEED });
    expect(report.problems, reportText(report)).toEqual([]);
    expect(report.tables.filter(({ rows }) => rows > 0).map(({ table }) => table)).toEqual([
      "archive.Visits",
      "onceflow.dead_letters",
      "orders (database 2)",
    ]);
  });

  test.skipIf(lacksKafka())("sampling a source and copying a table leave the real ones as they were", async () => {
    const [real, topic] = await Promise.all([scratchDatabase(), scratchTopic({ partitions: 2 })]);
    await real.query(`
      CREATE TYPE sku AS ENUM ('anvil', 'rope');
      CREATE DOMAIN price AS int CHECK (VALUE > 0);
      CREATE TABLE orders (n serial PRIMARY KEY, id bigint NOT NULL, sku sku, cents price, part int, position bigint,
        loaded timestamptz DEFAULT clock_timestamp(), CHECK (id <> 13))`);
    await topic.produce(Array.from({ length: 100 }, (_, id) => JSON.stringify({ id, sku: "rope", cents: id })));
    onTestFinished(() => void vi.unstubAllEnvs());
    vi.stubEnv("SOURCE_BROKER", brokers[0]).stubEnv("SOURCE_TOPIC", topic.name).stubEnv("TARGET_URL", real.url);

    const report = await chaos({
      pipeline: pipelineFile("plain"),
      input: "sample",
      copyTables: true,
      faults: ["kill-after-decide"],
      atEnd: {
        "the copied constraints refuse orders 0 and 13": "SELECT count(DISTINCT id) = 98 AND min(n) > 0 FROM orders",
      },
      servers,
      seed: SEED,
    });

    expect(report.problems, reportText(report)).toEqual([]);
    expect(await real.query("SELECT count(*)::int AS rows, to_regnamespace('onceflow') AS ledger FROM orders")).toEqual(
      [{ rows: 0, ledger: null }],
    );
    expect(await topic.committed(topic.name)).toEqual([-1, -1]);
  });
});
