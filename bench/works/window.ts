import { writeLines } from "../lines.ts";
import { measure } from "../measure.ts";
import { orderJson } from "../orders.ts";
import { onceflowRun, rateAgainst } from "../turns.ts";
import type { Bench, Result } from "../work.ts";

const HOUR = 3_600_000;

/** A count and a sum for each of 50,000 keys and each hour, from a JSON Lines file into a table. */
export default async function window(bench: Bench): Promise<Result[]> {
  const { records } = bench;
  const env = { INPUT: await writeLines(bench, records, (index) => orderJson(index + 1)), WINDOW: "1h" };
  return rateAgainst(
    bench,
    {
      work: "tumbling aggregate",
      records,
      env,
      total: ["sum(orders)", records],
      columns: "sku, window_start, window_end, orders, units",
    },
    {
      Onceflow: onceflowRun("sales"),
      "JSON.parse and Map loop": (all) => measure("contenders/map-loop.js", [`${HOUR}`], all),
    },
  );
}
