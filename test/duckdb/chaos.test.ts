import { chaos, reportText } from "onceflow/testing";
import { expect, test } from "vitest";
import { ordersWithRepeats, pipelineFile, SEED } from "../chaos/cases.ts";

test(`DuckDB leads a pipeline with state through the harness, with SEED=${SEED}`, { timeout: 200_000 }, async () => {
  const report = await chaos({
    pipeline: pipelineFile("embedded"),
    input: ordersWithRepeats,
    faults: ["kill-after-prepare", "delete-state"],
    atEnd: { "the tables agree": "SELECT (SELECT count(*) FROM orders) = (SELECT sum(orders) FROM skus)" },
    seed: SEED,
  });
  expect(report.problems, reportText(report)).toEqual([]);
});
