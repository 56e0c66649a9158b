import { join } from "node:path";
import { onceflowLoad, verifiedLoad } from "../load.ts";
import { describe, type Measure, measure, summarize } from "../measure.ts";
import { produceOrders, totalsOf, writeCopyFile } from "../orders.ts";
import type { Bench, Result } from "../work.ts";

/** JSON from Kafka into a table with no key: Onceflow, a loader written by hand, and the database's own limit. */
export default async function append(bench: Bench): Promise<Result[]> {
  const { brokers, url, folder, records, runs, say } = bench;
  const topic = await produceOrders(bench, records);
  const encoded = join(folder, "orders.copy");
  await writeCopyFile(encoded, records);
  const totals = totalsOf(records);

  const contenders = Object.entries<(table: string) => Promise<Measure>>({
    Onceflow: (table) => onceflowLoad(bench, topic, table),
    "kafkajs loader": (table) => measure("contenders/kafkajs-loader.js", [brokers.join(), topic, url, table]),
    "binary COPY": (table) => measure("contenders/copy.js", [encoded, url, table]),
  }).map(([name, load]) => ({ name, load, measures: [] as Measure[] }));

  let agreed: string | undefined;
  for (let run = 1; run <= runs; run++) {
    for (const { name, load, measures } of contenders) {
      const { checksum, ...measured } = await verifiedLoad(bench, totals, load);
      agreed ??= checksum;
      if (checksum !== agreed)
        throw new Error(`Wrong output: the rows of ${name} differ from those of the first load.`);
      measures.push(measured);
      say(`run ${run}, ${name}: ${describe(measured)}`);
    }
  }

  const [ours, ...others] = contenders.map(({ name, measures }) => ({ name, ...summarize(measures), runs: measures }));
  return others.map((other) => ({
    work: "append",
    against: other.name,
    ratio: other.seconds / ours.seconds,
    unit: "records a second",
    onceflow: records / ours.seconds,
    other: records / other.seconds,
    records,
    contenders: [ours, other],
  }));
}
