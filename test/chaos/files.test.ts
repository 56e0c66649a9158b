import { chaos, reportText } from "onceflow/testing";
import { expect, test } from "vitest";
import { pipelineFile, SEED } from "./cases.ts";

test(`with SEED=${SEED}, kills leave each row in one Parquet file and one of lines`, { timeout: 300_000 }, async () => {
  const report = await chaos({
    pipeline: pipelineFile("lake"),
    input: (id) => ({ id, sku: `sku/${id % 3}`, cents: id % 100 }),
    faults: ["kill", "kill-after-prepare", "kill-before-follow", "kill-after-follow"],
    seed: SEED,
    atEnd: {
      "both formats agree": "SELECT (SELECT (count(*), sum(id)) FROM orders) = (SELECT (count(*), sum(id)) FROM lines)",
    },
  });
  expect(report.problems, reportText(report)).toEqual([]);
  expect(report.faults.filter(({ fired }) => fired)).toHaveLength(4);
  expect(report.tables.filter(({ table, rows }) => /^(orders|lines)/.test(table) && rows > 0)).toHaveLength(2);
});
