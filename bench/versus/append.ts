import { join } from "node:path";
import { measure } from "../measure.ts";
import { writeCopyFile } from "../orders.ts";
import type { Bench, Result } from "../work.ts";
import { connectRunner } from "./connect.ts";
import { type Load, loader } from "./loads.ts";
import { against, type Race, standings } from "./race.ts";
import { settingsOf } from "./settings.ts";

/** The plain load has more rivals than the others: both of Flink's sinks, Kafka Connect, and the database's limit. */
export async function appendResults(bench: Bench, race: Race, load: Load): Promise<Result[]> {
  const encoded = join(bench.folder, "orders.copy");
  await writeCopyFile(encoded, load.records);
  const [ours, atLeastOnce, xa, ...others] = await standings(bench, race, [
    race.onceflow,
    ...(["at-least-once", "XA"] as const).map((sink) => race.flink({ ...settingsOf("append"), sink })),
    await connectRunner(bench),
    loader(bench, load, "raw COPY", (table) => measure("contenders/copy.js", [encoded, bench.url, table])),
  ]);
  return [
    against("append", "flink", ours, xa.steady > atLeastOnce.steady ? xa : atLeastOnce),
    ...[atLeastOnce, xa, ...others].map((other) => against("append", other.name, ours, other)),
  ];
}
