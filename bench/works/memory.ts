import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { onceflowLoad, verifiedLoad } from "../load.ts";
import { describe, type Measure } from "../measure.ts";
import { produceOrders, totalsOf } from "../orders.ts";
import type { Bench, Result } from "../work.ts";

const STALL = 20_000;

/** The table takes no rows until the load has been waiting on it for a while, with the whole topic still to read. */
async function stalledLoad(bench: Bench, topic: string, table: string): Promise<Measure> {
  const holder = new pg.Client(bench.url);
  await holder.connect();
  await holder.query(`BEGIN; LOCK ${table} IN SHARE MODE`);
  const stall = async () => {
    const waiting = `SELECT FROM pg_locks WHERE relation = '${table}'::regclass AND NOT granted`;
    while ((await holder.query(waiting)).rowCount === 0) await sleep(100);
    await sleep(STALL);
    await holder.query("COMMIT");
  };
  try {
    return (await Promise.all([onceflowLoad(bench, topic, table), stall()]))[0];
  } finally {
    await holder.end();
  }
}

/** Peak memory at twice the records, and with a stalled database, against that at a fifth of them. One run each. */
export default async function memory(bench: Bench): Promise<Result[]> {
  const [few, many] = [Math.ceil(bench.records / 5), bench.records * 2];
  const topics = { [few]: await produceOrders(bench, few), [many]: await produceOrders(bench, many) };
  const peak = async (records: number, load: typeof onceflowLoad, how = "") => {
    const name = `${records.toLocaleString("en")} records${how}`;
    const measured = await verifiedLoad(bench, totalsOf(records), (table) => load(bench, topics[records], table));
    bench.say(`${name}: ${describe(measured)}`);
    return { name, records, megabytes: measured.peakMB };
  };
  const base = await peak(few, onceflowLoad);
  const loads = [await peak(many, onceflowLoad), await peak(many, stalledLoad, `, stalled for ${STALL / 1000} s`)];
  return loads.map(({ name, records, megabytes }) => ({
    work: `memory at ${name}`,
    against: `Onceflow at ${base.name}`,
    ratio: megabytes / base.megabytes,
    unit: "MB at the peak",
    onceflow: megabytes,
    other: base.megabytes,
    records,
    lowerIsBetter: true,
  }));
}
