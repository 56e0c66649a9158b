import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";

test("keyed steps give typed rows, and a misspelt or unnamed field does not compile", () => {
  const compiled = spawnSync("node_modules/.bin/tsc", ["-p", "test/state/types"], { encoding: "utf8" });
  expect(compiled).toMatchObject({ stdout: "", status: 0 });
});
