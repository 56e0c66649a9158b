import { writeLines } from "../lines.ts";
import { orderJson } from "../orders.ts";
import { onceflowRun, rateAgainst } from "../turns.ts";
import type { Bench, Result } from "../work.ts";

/** A step that computes for about 15 microseconds a row, on two workers and on one. */
export default async function workers(bench: Bench): Promise<Result[]> {
  const records = Math.ceil(bench.records / 10);
  const env = { INPUT: await writeLines(bench, records, (index) => orderJson(index + 1)) };
  return rateAgainst(
    bench,
    { work: "CPU-heavy step on two workers", records, env, total: ["count(*)", records], columns: "id, score" },
    { "two workers": onceflowRun("heavy", "--workers", "2"), "one worker": onceflowRun("heavy", "--workers", "1") },
  );
}
