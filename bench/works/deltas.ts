import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { type RunEvent, run } from "onceflow";
import { writeLines } from "../lines.ts";
import { median } from "../measure.ts";
import { draw } from "../orders.ts";
import { sale } from "../sales.ts";
import type { Bench, Result } from "../work.ts";

const CHANGES = 1000;
const CHECKPOINTS = 25;

/** The median time from barrier to decision, over checkpoints that each follow 1,000 changes of random keys. */
async function checkpointMilliseconds(bench: Bench, keys: number): Promise<number> {
  const path = await writeLines(bench, keys, sale);
  const params = { INPUT: path, DATABASE_URL: bench.url, TABLE: `deltas_${keys}`, WINDOW: "1d" };
  const stop = new AbortController();
  const times: number[] = [];
  let barrierAt = 0;
  let changes = 0;
  function onEvent(event: RunEvent): void {
    if (event.kind === "phase" && event.phase === "barrier" && event.edge === "before") barrierAt = performance.now();
    if (event.kind !== "checkpoint" || event.run.records < keys + changes) return;
    if (changes > 0) times.push(performance.now() - barrierAt);
    if (times.length === CHECKPOINTS) stop.abort();
    else appendFileSync(path, Array.from({ length: CHANGES }, () => `${sale(draw(changes++, 1, keys))}\n`).join(""));
  }
  const module = new URL("../pipelines/sales.js", import.meta.url);
  const state = join(bench.folder, "state-deltas");
  const outcome = await run(module, {
    name: params.TABLE,
    params,
    state,
    until: "follow",
    checkpointEvery: 500,
    signal: stop.signal,
    onEvent,
  });
  if (outcome.committed.records !== keys + changes)
    throw new Error(`The run ended as ${outcome.kind}, with records missing.`);
  bench.say(`${keys.toLocaleString("en")} keys: ${times.map((time) => time.toFixed(0)).join(" ")} ms`);
  return median(times);
}

/** A checkpoint should cost what changed, and not what is stored. */
export default async function deltas(bench: Bench): Promise<Result[]> {
  const [few, many] = [Math.ceil(bench.records / 100), bench.records];
  const other = await checkpointMilliseconds(bench, few);
  const onceflow = await checkpointMilliseconds(bench, many);
  const [work, against] = [many, few].map((keys) => `a checkpoint with ${keys.toLocaleString("en")} keys`);
  return [{ work, against, ratio: onceflow / other, unit: "ms", onceflow, other, lowerIsBetter: true }];
}
