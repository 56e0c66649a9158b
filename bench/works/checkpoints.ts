import { writeLines } from "../lines.ts";
import { draw } from "../orders.ts";
import { sale } from "../sales.ts";
import { onceflowRun, rateAgainst } from "../turns.ts";
import type { Bench, Result } from "../work.ts";

/** With a million live keys, of which a tenth keep changing: a checkpoint each second, against one at the end. */
export default async function checkpoints(bench: Bench): Promise<Result[]> {
  const keys = Math.ceil(bench.records / 10);
  const records = 3 * bench.records;
  const input = await writeLines(bench, records, (index) =>
    sale(index < keys ? index : 10 * draw(index, 1, Math.ceil(keys / 10))),
  );
  return rateAgainst(
    bench,
    {
      work: "checkpoints each second",
      records,
      env: { INPUT: input, WINDOW: "1d" },
      total: ["sum(orders)", records],
      columns: "sku, orders, units",
    },
    {
      "each second": onceflowRun("sales"),
      "no checkpoints before the end": onceflowRun("sales", "--checkpoint-every", "1d"),
    },
  );
}
