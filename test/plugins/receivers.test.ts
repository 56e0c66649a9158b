import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { type Job, loadJob } from "../../src/cli/job.ts";
import { summaryText } from "../../src/cli/report/summary.ts";
import { load, resolve, run } from "../../src/index.ts";
import { HttpReceiver } from "../../src/testing/index.ts";
import { scratchFolder } from "../support/scratch.ts";

test("a load stops for another receiver, but not for another login or batch size", async () => {
  const [first, second] = await Promise.all([HttpReceiver.start(), HttpReceiver.start()]);
  onTestFinished(() => Promise.all([first.close(), second.close()]));
  const state = scratchFolder();
  const path = join(scratchFolder(), "in.jsonl");
  const into = (target: string) => load("one", { source: { kind: "file", path }, target, table: "rows" });
  writeFileSync(path, '{"id":1}\nbad\n');
  const outcome = await run(into(first.url), { state });
  const job: Job = await loadJob({ command: "load", operands: [path, first.url], flags: { table: "rows" }, argv: [] });
  expect(summaryText(outcome, job, 1)).toMatch(/in the state folder\.\nTo look at them/);

  appendFileSync(path, '{"id":2}\n');
  expect(await run(into(second.url), { state })).toMatchObject({ conflicts: [{ code: "RECEIVER_CHANGED" }] });
  expect(await run(into(`${first.url.replace("//", "//ann:new@")}#batch=5`), { state })).toMatchObject({
    kind: "done",
  });
  expect([first.rows().length, second.rows().length]).toEqual([2, 0]);

  appendFileSync(path, '{"id":3}\n');
  await resolve(into(second.url), { state, confirm: true });
  expect(await run(into(second.url), { state })).toMatchObject({ kind: "done" });
  expect([first.rows().length, second.rows().length]).toEqual([2, 1]);
});
