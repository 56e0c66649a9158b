import { listenAsRegistry } from "../../test/formats/registry-server.ts";
import { query } from "../../test/support/sql.ts";
import { AVRO, avroEncoder } from "../avro.ts";
import { onceflowLoad } from "../load.ts";
import type { Measure } from "../measure.ts";
import { COLUMNS, hotKey, order, produceOrders, withHotKey } from "../orders.ts";
import { fillTopic } from "../topics.ts";
import type { Bench } from "../work.ts";
import { archiveClasses, loadJob, runFlink, runFlinkXa } from "./flink.ts";
import type { LOADS } from "./parts.ts";
import { newGroup, type Race, type Runner } from "./race.ts";
import { settingsOf } from "./settings.ts";
import { WIDE_COLUMNS, wideJson } from "./wide.ts";

export interface Load {
  readonly topic: string;
  readonly records: number;
  readonly columns: string;
  readonly key?: string;
  readonly upsert?: boolean;
  /** Present if the records are Avro. */
  readonly registry?: string;
}

/** The shares of `--records`. Each keeps Flink busy for long enough to warm up. */
const SHARES = { append: 0.3, "append-key": 0.2, upsert: 3, wide: 0.05, zstd: 0.3, avro: 0.3 };

const plain = new Map<number, Promise<string>>();
let tables = 0;

export async function plainOrders(bench: Bench, records: number): Promise<Load> {
  if (!plain.has(records)) plain.set(records, produceOrders(bench, records, undefined, { name: "orders" }));
  return { topic: await (plain.get(records) as Promise<string>), records, columns: COLUMNS };
}

export async function prepareLoad(bench: Bench, work: (typeof LOADS)[number]): Promise<Load> {
  const records = Math.ceil(bench.records * SHARES[work]);
  const orders = { records, columns: COLUMNS };
  switch (work) {
    case "append":
      return plainOrders(bench, records);
    case "append-key":
      return { ...(await plainOrders(bench, records)), key: "id" };
    case "upsert": {
      const topic = await produceOrders(bench, records, withHotKey, { name: work });
      return { ...orders, topic, key: "customer", upsert: true };
    }
    case "wide": {
      const topic = await fillTopic(bench, { name: work, records, record: (index) => wideJson(index + 1) });
      return { topic, records, columns: WIDE_COLUMNS };
    }
    case "zstd":
      return { ...orders, topic: await produceOrders(bench, records, undefined, { name: work, codec: "zstd" }) };
    case "avro": {
      const registry = await listenAsRegistry();
      bench.defer(async () => registry.close());
      const topic = await produceOrders(bench, records, avroEncoder(registry.register(AVRO)), { name: work });
      return { ...orders, topic, registry: registry.url };
    }
  }
}

/** The count of the rows that a load must leave, and the sum of their ids. */
function totalsOf({ records, upsert }: Load): string {
  if (!upsert) return `${records} ${(records * (records + 1)) / 2}`;
  const last = new Map<number, number>();
  for (let id = 1; id <= records; id++) last.set(hotKey(order(id)), id);
  return `${last.size} ${[...last.values()].reduce((sum, id) => sum + id)}`;
}

export async function createTable({ url }: Bench, columns: string, key?: string): Promise<string> {
  const table = `loaded_${++tables}`;
  await query(url, `CREATE TABLE ${table} (${columns}${key ? `, PRIMARY KEY (${key})` : ""})`);
  // So that nobody pays for earlier writes.
  await query(url, "CHECKPOINT");
  return table;
}

/** Fills a new table, which must then have the right ids. Its digest covers every value of every row. */
export function loader(
  bench: Bench,
  load: Load,
  name: string,
  fill: (table: string, group: string, complete: () => Promise<boolean>) => Promise<Measure>,
): Runner {
  const totals = totalsOf(load);
  return {
    name,
    async run(group) {
      const table = await createTable(bench, load.columns, load.key);
      const sums = `SELECT concat_ws(' ', count(*), sum(id)) AS found`;
      const complete = async () => (await query(bench.url, `${sums} FROM ${table}`))[0].found === totals;
      const { seconds, cpuSeconds, peakMB } = await fill(table, group, complete);
      const [{ found, digest }] = await query(
        bench.url,
        `${sums}, sum(hash_record_extended(t, 0)) AS digest FROM ${table} t`,
      );
      if (found !== totals)
        throw new Error(`Wrong output from ${name}: the count and sum are ${found}, not ${totals}.`);
      await query(bench.url, `DROP TABLE ${table}`);
      return { seconds, cpuSeconds, peakMB, digest };
    },
  };
}

export function loadRace(bench: Bench, work: string, load: Load): Race {
  const flags = [
    ...(load.upsert ? ["--mode", "upsert"] : []),
    ...(load.registry ? ["--format", "avro", "--registry", load.registry] : []),
  ];
  return {
    work,
    records: load.records,
    onceflow: loader(bench, load, "Onceflow", (table, group) =>
      onceflowLoad(bench, load.topic, table, "--group", group, ...flags),
    ),
    flink: (settings) =>
      loader(bench, load, `Flink, ${settings.sink} sink`, (table, group, complete) => {
        const job = { ...loadJob(bench.url, table, load), group };
        return settings.sink === "XA" ? runFlinkXa(bench, settings, job, complete) : runFlink(bench, settings, job);
      }),
  };
}

export async function archiveLoadClasses(bench: Bench): Promise<void> {
  const job = loadJob(bench.url, await createTable(bench, COLUMNS), await plainOrders(bench, 10_000));
  await archiveClasses(
    bench,
    { ...settingsOf("append"), api: "DataStream", sink: "at-least-once" },
    { ...job, group: newGroup() },
  );
}
