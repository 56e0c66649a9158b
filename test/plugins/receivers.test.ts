import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { type Job, loadJob } from "../../src/cli/job.ts";
import { summaryText } from "../../src/cli/report/summary.ts";
import { http, load, pipeline, resolve, run } from "../../src/index.ts";
import { HttpReceiver } from "../../src/testing/index.ts";
import { records, sourceOf } from "../followers/setting.ts";
import { scratchFolder } from "../support/scratch.ts";

test("a load stops for another receiver, but not for another login or batch size", async () => {
  const [first, second] = await receivers();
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

async function receivers() {
  const started = await Promise.all([HttpReceiver.start(), HttpReceiver.start()]);
  onTestFinished(() => Promise.all(started.map((receiver) => receiver.close())));
  return started;
}

test("a pipeline in code stops for another URL of any of its targets, but not for their order", async () => {
  const [first, second] = await receivers();
  const source = sourceOf(1);
  const state = scratchFolder();
  const into = (...urls: string[]) => {
    const program = pipeline("p", (p) => {
      const rows = p.from(source);
      for (const url of urls) rows.to(http(url));
    });
    return run(program, { state });
  };
  await into(first.url, second.url);
  source.append(records(2));
  const changed = { conflicts: [{ code: "RECEIVER_CHANGED", what: expect.stringContaining("http:rows") }] };
  expect(await into(`${first.url}/other`, second.url)).toMatchObject(changed);
  expect(await into(first.url, `${second.url}/other`)).toMatchObject(changed);
  expect(await into(second.url, first.url)).toMatchObject({ kind: "done" });
  expect([first.rows().length, second.rows().length]).toEqual([2, 2]);
});

test("a small load that the receiver refuses whole stops, and arrives once the cause is gone", async () => {
  const [receiver] = await receivers();
  const source = sourceOf(1, 2, '"bad"');
  const program = pipeline("p", (p) => p.from(source).to(http(receiver.url)));
  const options = { state: scratchFolder(), checkpointEvery: 60_000 };
  const flood = { error: { code: "FLOOD", message: expect.stringMatching(/Every record was refused.*status 400/) } };
  receiver.intercept = () => ({ status: 400 });
  expect([await run(program, options), await run(program, options)]).toMatchObject([flood, flood]);
  receiver.intercept = () => undefined;
  expect(await run(program, options)).toMatchObject({ kind: "done", committed: { deadLetters: 0 } });
  expect(receiver.rows()).toHaveLength(2);

  source.append(records(3));
  receiver.intercept = () => ({ status: 400 });
  expect(await run(program, options)).toMatchObject({ kind: "done", committed: { deadLetters: 1 } });
});
