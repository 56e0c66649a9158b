import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";

test("the examples compile, and a misspelt, unnamed or ill-typed field does not", () => {
  const { stdout, status } = spawnSync("node_modules/.bin/tsc", ["-p", "test/plan"], { encoding: "utf8" });
  expect({ stdout, status }).toEqual({ stdout: "", status: 0 });
});
