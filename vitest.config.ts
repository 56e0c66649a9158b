import { defineConfig } from "vitest/config";

/** `--mode quick` runs the engine's tests, which need no server. */
const QUICK = { include: ["test/{data,docs,engine,operators,plan,state}/*.test.ts"], exclude: ["**/examples.test.ts"] };
/** `--mode fixtures` makes the files in test/stored/format-1. */
const FIXTURES = { include: ["test/stored/make.ts"] };
const ALL = { include: ["test/**/*.test.ts"], globalSetup: "test/support/global-setup.ts" };

export default defineConfig(({ mode }) => ({
  test: {
    ...(mode === "quick" ? QUICK : ALL),
    ...(mode === "fixtures" && FIXTURES),
    // The tests share their cores with a broker, a database and the loaders that they start.
    maxWorkers: 2,
    testTimeout: 60_000,
    hookTimeout: 240_000,
    env: { KAFKAJS_NO_PARTITIONER_WARNING: "1" },
  },
}));
