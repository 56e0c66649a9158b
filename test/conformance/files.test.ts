import { join } from "node:path";
import { expect, test } from "vitest";
import { folder } from "../../src/index.ts";
import { checkSink } from "../../src/testing/index.ts";
import { linesIn, parquetRows } from "../files/read.ts";
import { scratchFolder, uniqueName } from "../support/scratch.ts";

test.each(["parquet", "jsonl"] as const)("%s files pass the sink suite", async (format) => {
  const scratch = scratchFolder();
  const { passed } = await checkSink({
    create({ schema }) {
      const root = join(scratch, uniqueName());
      const table = join(root, "rows");
      return {
        target: () => folder(root)[format]("rows"),
        read: () => (format === "jsonl" ? linesIn(table) : parquetRows(table, schema)),
      };
    },
  });
  expect(passed).toEqual(expect.arrayContaining(["types", "zombie"]));
});
