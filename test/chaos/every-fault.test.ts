import { chaos, reportText } from "onceflow/testing";
import { expect, test } from "vitest";
import { PHASES } from "../../src/runtime/events.ts";
import { FAULT_KINDS } from "../../src/testing/chaos/faults/table.ts";
import { lacks } from "../support/programs.ts";
import { SEED, TWO_TABLES } from "./cases.ts";

test.skipIf(lacks("java", "mvn"))(
  `a stateful pipeline into two tables is exact under every fault and at every named point, with SEED=${SEED}`,
  { timeout: 900_000 },
  async () => {
    const report = await chaos({ ...TWO_TABLES, seed: SEED, rate: 1000 });
    process.stdout.write(`${reportText(report)}\n`);

    expect(report.problems).toEqual([]);
    expect(report.checks.filter(({ status }) => status !== "passed")).toEqual([]);
    // Only a system with no user namespaces may leave anything out, and the report above says so.
    expect(report.leftOut.filter(({ reason }) => !reason.includes("user namespaces"))).toEqual([]);
    const kinds = [...report.faults.filter(({ fired }) => fired), ...report.leftOut].map(({ kind }) => kind);
    expect(kinds.toSorted()).toEqual(FAULT_KINDS.toSorted());
    expect(kinds).toEqual(
      expect.arrayContaining(PHASES.flatMap((phase) => [`kill-before-${phase}`, `kill-after-${phase}`])),
    );
  },
);
