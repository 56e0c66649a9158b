import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { median } from "../measure.ts";
import { sideBySide } from "../side-by-side.ts";
import { onceflowRun } from "../turns.ts";
import type { Bench, Result } from "../work.ts";

const LOOP = fileURLToPath(new URL("../contenders/row-loop.js", import.meta.url));
const WAYS = { "no check": 0, "each row": 1, "chunks of 64": 64, "chunks of 1,024": 1024 };
/** More rows than any batch has, so the flag is looked at once a batch. */
const SELDOM = 2 ** 20;

/** What looking for a pause on each row costs: in the bare loop, where it can be told exactly, and in a whole run. */
export default async function pauseCheck(bench: Bench): Promise<Result[]> {
  const timeLoop = (every: number) => Number(execFileSync(process.execPath, [LOOP, String(every)]));
  const rounds = Array.from({ length: 2 * bench.runs - 1 }, () => Object.values(WAYS).map(timeLoop));
  const times = Object.keys(WAYS).map((way, index) => [way, median(rounds.map((round) => round[index]))] as const);
  const nanoseconds = Object.fromEntries(times);
  for (const [way, time] of times) bench.say(`the loop alone, ${way}: ${time.toFixed(2)} ns a row`);

  const checking = (every: number) => onceflowRun("observed", "--metrics", "0", "--pause-check-every", String(every));
  const found = await sideBySide(bench, [checking(1), checking(SELDOM)]);
  const share = ((nanoseconds["each row"] - nanoseconds["no check"]) * found.other) / 1e9;
  bench.say(`by the loop alone, the check is ${(100 * share).toFixed(2)}% of a record's CPU time`);
  return [{ work: "a check for a pause on each row", against: "one in each batch", ...found, nanoseconds, share }];
}
