import { join } from "node:path";
import { onceflowLoad, verifiedLoad } from "../load.ts";
import { type Measure, measure } from "../measure.ts";
import { produceOrders, totalsOf, writeCopyFile } from "../orders.ts";
import { mediansOf, rateOf } from "../turns.ts";
import type { Bench, Result } from "../work.ts";

/** JSON from Kafka into a table with no key: Onceflow, a loader written by hand, and the database's own limit. */
export default async function append(bench: Bench): Promise<Result[]> {
  const { brokers, url, folder, records } = bench;
  const topic = await produceOrders(bench, records);
  const encoded = join(folder, "orders.copy");
  await writeCopyFile(encoded, records);
  const totals = totalsOf(records);

  const verified = (load: (table: string) => Promise<Measure>) => () => verifiedLoad(bench, totals, load);
  const [ours, ...others] = await mediansOf(bench, {
    Onceflow: verified((table) => onceflowLoad(bench, topic, table)),
    "kafkajs loader": verified((table) => measure("contenders/kafkajs-loader.js", [brokers.join(), topic, url, table])),
    "binary COPY": verified((table) => measure("contenders/copy.js", [encoded, url, table])),
  });
  return others.map((other) => rateOf("append", records, ours, other));
}
