import { writeLines } from "../lines.ts";
import { orderJson } from "../orders.ts";
import { onceflowRun, rateAgainst } from "../turns.ts";
import type { Bench, Result } from "../work.ts";

/** A thousand rounds of the step take about 2 microseconds. */
const WEIGHTS = [
  { rounds: 8000, share: 0.1 },
  { rounds: 32_000, share: 0.04 },
];

/** A step that computes for each row, on two workers and on one. */
export default async function workers(bench: Bench): Promise<Result[]> {
  const results: Result[] = [];
  for (const { rounds, share } of WEIGHTS) {
    const records = Math.ceil(bench.records * share);
    const env = { INPUT: await writeLines(bench, records, (index) => orderJson(index + 1)), ROUNDS: `${rounds}` };
    const work = `a step of ${rounds.toLocaleString("en")} rounds on two workers`;
    const found = await rateAgainst(
      bench,
      { work, records, env, total: ["count(*)", records], columns: "id, score" },
      { "two workers": onceflowRun("heavy", "--workers", "2"), "one worker": onceflowRun("heavy", "--workers", "1") },
    );
    results.push(...found);
  }
  return results;
}
