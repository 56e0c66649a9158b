import { statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, it, vi } from "vitest";
import { Debugger, run } from "../../dist/index.js";
import { folderWith } from "../cli/workspace.ts";
import { scratchDatabase } from "../support/database.ts";
import { until } from "../support/poll.ts";

it("stops another thread within a row of a 10,000-row batch that takes 1 ms a row", async () => {
  const folder = folderWith({ calls: "" });
  const db = await scratchDatabase();
  const env = { ROWS: "10000", TARGET: db.url, CALLS: join(folder, "calls"), SLOW_UNTIL: "1000" };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  const calls = () => statSync(env.CALLS).size;
  const debug = new Debugger();
  const outcome = run(fileURLToPath(new URL("slow-pipeline.ts", import.meta.url)), {
    debug,
    state: folder,
    workers: 1,
  });

  for (let pauses = 0, last = 50; pauses < 5; pauses++, debug.resume()) {
    await until("more rows", () => calls() > last + 20);
    const paused = debug.pause();
    const asked = calls();
    await paused;
    last = calls();
    expect(last - asked).toBeLessThanOrEqual(2);
  }
  expect(await outcome).toMatchObject({ kind: "done", committed: { records: 10_000, rows: 20_000 } });
});
