import { readFileSync } from "node:fs";
import { join } from "node:path";
import { writeLines } from "../lines.ts";
import { measure, median } from "../measure.ts";
import { draw } from "../orders.ts";
import { sale } from "../sales.ts";
import { type Contender, rateAgainst } from "../turns.ts";
import type { Bench, Result } from "../work.ts";

const DAY = 86_400_000;

/**
 * With a million live keys, of which a tenth keep changing: a checkpoint each second, against one at the end. A whole
 * run also makes all the keys and closes all their windows, so the rate in between is given too.
 */
export default async function checkpoints(bench: Bench): Promise<Result[]> {
  const keys = Math.ceil(bench.records / 10);
  const records = 3 * bench.records;
  const input = await writeLines(bench, records, (index) =>
    sale(index < keys ? index : 10 * draw(index, 1, Math.ceil(keys / 10))),
  );
  const rates: number[][] = [[], []];
  const [each, none] = [1000, DAY].map((every, i): Contender => {
    return async (env, state) => {
      const path = join(bench.folder, "steady");
      const args = [state, every, 3 * keys, records - keys, path].map(String);
      const measured = await measure("contenders/steady.js", args, env);
      rates[i].push(Number(readFileSync(path, "utf8")));
      bench.say(`steady: ${Math.round(rates[i].at(-1) as number).toLocaleString("en")} records a second`);
      return measured;
    };
  });
  const [whole] = await rateAgainst(
    bench,
    {
      work: "checkpoints each second, whole run",
      records,
      env: { INPUT: input, WINDOW: "1d" },
      total: ["sum(orders)", records],
      columns: "sku, orders, units",
    },
    { "each second": each, "no checkpoints before the end": none },
  );
  const [onceflow, other] = rates.map(median);
  const { against, unit } = whole;
  return [whole, { work: "checkpoints each second, steady", against, ratio: onceflow / other, unit, onceflow, other }];
}
