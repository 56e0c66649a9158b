import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/global-setup.ts",
    // The tests share their cores with a broker, a database and the loaders that they start.
    maxWorkers: 2,
    testTimeout: 60_000,
    hookTimeout: 240_000,
    env: { KAFKAJS_NO_PARTITIONER_WARNING: "1" },
  },
});
