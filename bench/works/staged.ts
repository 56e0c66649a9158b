import { writeLines } from "../lines.ts";
import { order, orderJson } from "../orders.ts";
import { inTurns, type Match, onceflowRun } from "../turns.ts";
import type { Bench, Result } from "../work.ts";

/** The time of a staged run over that of the same pipeline streamed, from a JSON Lines file into a table. */
export default async function staged(bench: Bench): Promise<Result[]> {
  const { records } = bench;
  const env = { INPUT: await writeLines(bench, records, (index) => orderJson(index + 1)), WINDOW: "1h" };
  let kept = 0;
  for (let id = 1; id <= records; id++) if (order(id).qty > 1) kept++;
  const matches: Record<string, Pick<Match, "work" | "total" | "columns">> = {
    steps: {
      work: "staged filter and derive",
      total: ["count(*)", kept],
      columns: "id, customer, sku, qty, price, paid, at, bulk",
    },
    sales: {
      work: "staged tumbling aggregate",
      total: ["sum(orders)", records],
      columns: "sku, window_start, window_end, orders, units",
    },
  };
  const results: Result[] = [];
  for (const [pipeline, match] of Object.entries(matches)) {
    const contenders = { staged: onceflowRun(pipeline, "--staged"), streamed: onceflowRun(pipeline) };
    const [ours, other] = await inTurns(bench, { ...match, records, env }, contenders);
    results.push({
      work: match.work,
      against: "the streamed run",
      ratio: ours.seconds / other.seconds,
      unit: "milliseconds",
      onceflow: 1000 * ours.seconds,
      other: 1000 * other.seconds,
      records,
      contenders: [ours, other],
      lowerIsBetter: true,
    });
  }
  return results;
}
