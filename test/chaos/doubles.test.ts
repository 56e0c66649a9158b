import { fileURLToPath } from "node:url";
import {
  type ChaosReport,
  ChaosServers,
  chaos,
  type FaultName,
  type PipelineOptions,
  reportText,
} from "onceflow/testing";
import { afterAll, describe, expect, test } from "vitest";
import { shellQuoted } from "../../src/cli/text.ts";
import { brokers, lacksKafka } from "../support/kafka.ts";
import { ordersWithRepeats, pipelineFile, SEED } from "./cases.ts";
import type { Flaw } from "./pipelines/doubles.ts";
import { TABLES } from "./pipelines/small-sink.ts";

const servers = new ChaosServers({ brokers });
afterAll(() => servers.close());

function run(flaw: Flaw, faults: FaultName[], more: Partial<PipelineOptions> = {}): Promise<ChaosReport> {
  const pipeline = pipelineFile("doubles");
  return chaos({ pipeline, params: flaw, faults, setup: TABLES, malformedEvery: 0, servers, seed: SEED, ...more });
}

function failed({ checks }: ChaosReport): string[] {
  return checks.filter(({ status }) => status === "failed").map(({ name }) => name);
}

describe.skipIf(lacksKafka())(`the harness, with SEED=${SEED}`, { timeout: 600_000 }, () => {
  test("passes the small sink that the doubles are made from", async () => {
    const report = await run("sound", ["kill-after-prepare", "freeze"]);
    expect(report.problems, reportText(report)).toEqual([]);
  });

  test("catches a sink that commits apart from its ledger, and names the doubled records", async () => {
    const report = await run("apart", ["kill-after-prepare"]);
    expect(failed(report), reportText(report)).toEqual(["output", "records", "reader"]);
    expect(report.tables[0]).toMatchObject({ table: "orders", lost: 0 });
    expect(report.differences).not.toEqual([]);
    for (const { row, ...difference } of report.differences) {
      const { part, position } = JSON.parse(row);
      expect(difference).toEqual({ table: "orders", expected: 1, found: 2, origins: [`orders[${part}]@${position}`] });
    }
  });

  test("catches offsets that are committed early, though the output is right", async () => {
    const report = await run("early", ["freeze"]);
    expect(failed(report), reportText(report)).toEqual(["offsets"]);
  });

  test("catches a sink with no fence", async () => {
    const report = await run("unfenced", ["freeze"]);
    expect(failed(report), reportText(report)).toEqual(expect.arrayContaining(["output", "fence"]));
    expect(report.tables[0].doubled).toBeGreaterThan(0);
  });

  test("catches state that is left out of the snapshot", async () => {
    const report = await run("forgetful", ["kill-worker"], { input: ordersWithRepeats, partitions: 1 });
    expect(failed(report), reportText(report)).toEqual(["output", "records"]);
    expect(report.tables[0].doubled).toBeGreaterThan(0);
  });

  test("catches an ordinary at-least-once loader", async () => {
    const script = fileURLToPath(new URL("at-least-once.mjs", import.meta.url));
    const command = [process.execPath, script].map(shellQuoted).join(" ");
    const report = await chaos({ command, faults: ["kill"], servers, seed: SEED });
    expect(failed(report), reportText(report)).toEqual(["output", "records"]);
    expect(report.tables).toEqual([
      { table: "orders", rows: expect.any(Number), lost: 0, doubled: expect.any(Number) },
    ]);
    expect(report.differences[0]).toMatchObject({
      expected: 1,
      found: expect.toSatisfy((found) => found > 1),
      origins: [expect.stringMatching(/^orders\[\d]@/)],
    });
  });

  test("fails a run whose planned fault never fires", async () => {
    const report = await run("drops-all", ["kill-after-stage"], { patience: 10_000 });
    expect(report.problems).toContain("kill-after-stage never fired.");
  });

  test("fails a broken invariant, and says so when a pipeline cannot be compared", async () => {
    const report = await run("random", ["kill-worker"], {
      invariants: { "there are few rows": "SELECT count(*) < 10 FROM orders" },
    });
    expect(failed(report)).toEqual(["output", "invariants"]);
    expect(report.problems).toEqual([
      expect.stringContaining("Two undisturbed runs differ"),
      '"there are few rows" does not hold.',
    ]);
  });

  test("refuses a connector that it cannot swap, and a fault that does not apply", async () => {
    await expect(run("unknown-sink", ["kill"])).rejects.toMatchObject({ kind: "usage", code: "CHAOS_CANNOT_SWAP" });
    await expect(run("sound", ["restart-broker"])).rejects.toThrow("the harness did not start these brokers");
  });
});
