import { spawnSync } from "node:child_process";
import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../support/scratch.ts";

const FORBIDDEN = [
  ["data", "../plan/plan.ts"],
  ["data/formats", "../../sources/source.ts"],
  ["runtime", "../sinks/postgres/postgres.ts"],
  ["checkpoint", "../clients/kafka/client.ts"],
  ["recovery", "pg"],
  ["plan", "../cli/main.ts"],
  ["operators", "../index.ts"],
  ["sources/file", "../../runtime/run.ts"],
  ["sinks/postgres", "../../testing/memory.ts"],
  ["clients/kafka", "../../sources/kafka/kafka.ts"],
];
const ALLOWED = [
  ["data/formats", "../types.ts"],
  ["runtime", "../sources/source.ts"],
  ["runtime", "../sinks/sink.ts"],
  ["checkpoint", "../sinks/ledger.ts"],
  ["sinks/postgres", "../../clients/postgres/client.ts"],
  ["cli", "../runtime/run.ts"],
];

test("the linter lets imports point one way only, static or dynamic", () => {
  const root = scratchFolder();
  copyFileSync("biome.json", join(root, "biome.json"));
  const cases = [...FORBIDDEN, ...ALLOWED];
  cases.forEach(([folder, target], i) => {
    mkdirSync(join(root, "src", folder), { recursive: true });
    writeFileSync(join(root, "src", folder, `static-${i}.ts`), `export { a } from "${target}";\n`);
    writeFileSync(join(root, "src", folder, `dynamic-${i}.ts`), `await import("${target}");\n`);
  });
  const args = ["lint", "--vcs-enabled=false", "--reporter=github", "--max-diagnostics=none", "src"];
  const { stdout } = spawnSync(resolve("node_modules/.bin/biome"), args, { cwd: root, encoding: "utf8" });
  for (const kind of ["static", "dynamic"]) {
    const refused = cases.filter((_, i) => new RegExp(`noRestrictedImports.*/${kind}-${i}\\.ts`).test(stdout));
    expect(refused).toEqual(FORBIDDEN);
  }
});
