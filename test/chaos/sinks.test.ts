import { ChaosServers, chaos, reportText } from "onceflow/testing";
import { afterAll, describe, expect, test } from "vitest";
import { brokers, lacksKafka } from "../support/kafka.ts";
import { lacks } from "../support/programs.ts";
import { pipelineFile, SEED } from "./cases.ts";
import { FIVE_SINKS } from "./five-sinks.ts";

const servers = new ChaosServers({ brokers });
afterAll(() => servers.close());

describe.skipIf(lacksKafka())(`with SEED=${SEED}`, { timeout: 600_000 }, () => {
  test.skipIf(lacks("psql", "kcat"))("five unlike sinks get the same random rows once", async () => {
    const faults = [
      "kill-before-follow",
      "kill-after-replay",
      "delete-state",
      "freeze",
      "lose-commit-reply",
      "fail-over",
    ] as const;
    const report = await chaos({ ...FIVE_SINKS, faults, servers, seed: SEED });
    expect(report.problems, reportText(report)).toEqual([]);
    expect(report.checks).toContainEqual(expect.objectContaining({ name: "invariants", detail: "2 at the end" }));
  });

  test("a ledger in the state folder is exact, and leaves out the faults that cannot apply", async () => {
    const faults = ["kill-after-decide", "freeze", "state", "database"] as const;
    const report = await chaos({ pipeline: pipelineFile("relay"), rate: 500, faults, servers, seed: SEED });
    expect(report.problems, reportText(report)).toEqual([]);
    expect(report.leftOut).toHaveLength(5);
    expect(report.tables.map(({ rows }) => rows > 0)).toEqual([true, true]);
  });
});
