import { query } from "../../test/support/sql.ts";
import { loadArguments } from "../load.ts";
import { type Measure, measure } from "../measure.ts";
import { COLUMNS, produceOrders } from "../orders.ts";
import { mediansOf } from "../turns.ts";
import type { Bench, Result } from "../work.ts";

const SHARE = 0.2;
/** What `onceflow load` exits with when it is done and has made dead letters. */
const WITH_DEAD_LETTERS = 3;

let tables = 0;

/** Loads a table whose check refuses `perMille` of each 1,000 orders, scattered. Only the server can tell which. */
async function refusingLoad(bench: Bench, topic: string, records: number, perMille: number): Promise<Measure> {
  const { url } = bench;
  const table = `refusing_${++tables}`;
  const taken = `(hashint8(id) & 2147483647) % 1000 >= ${perMille}`;
  await query(url, `CREATE TABLE ${table} (${COLUMNS}, CHECK (${taken}))`);
  await query(url, "CHECKPOINT");
  const args = loadArguments(bench, topic, table);
  const measured = await measure("../dist/cli/main.js", args, {}, perMille > 0 ? WITH_DEAD_LETTERS : 0);

  const tally = (ids: string) => `(SELECT concat_ws(' ', count(*), sum(hashint8(id))) FROM ${ids})`;
  const all = `generate_series(1::bigint, ${records}) id`;
  const letters = "(SELECT (convert_from(payload, 'UTF8')::json->>'id')::bigint AS id FROM onceflow.dead_letters) l";
  const [{ right }] = await query(
    url,
    `SELECT ${tally(table)} = ${tally(`${all} WHERE ${taken}`)} AND ${tally(letters)} = ${tally(`${all} WHERE NOT ${taken}`)} AS right`,
  );
  if (!right) throw new Error(`Wrong output with ${perMille / 10}% refused: the rows or the dead letters are others.`);
  await query(url, `DROP TABLE ${table}; TRUNCATE onceflow.dead_letters`);
  return measured;
}

/** What rows that the database refuses cost, against a clean load, and against the same share of a quarter of the input. */
export default async function refusals(bench: Bench): Promise<Result[]> {
  const records = Math.ceil(bench.records * SHARE);
  const quarter = Math.ceil(records / 4);
  const [topic, short] = [await produceOrders(bench, records), await produceOrders(bench, quarter)];
  const loads = [
    { name: "none refused", topic, records, perMille: 0 },
    { name: "0.1% refused", topic, records, perMille: 1 },
    { name: "10% refused", topic, records, perMille: 100 },
    { name: "10% of a quarter of the input refused", topic: short, records: quarter, perMille: 100 },
  ];
  const trials = loads.map(({ name, topic, records, perMille }) => [
    name,
    () => refusingLoad(bench, topic, records, perMille),
  ]);
  const [clean, few, many, fewer] = (await mediansOf(bench, Object.fromEntries(trials))).map((medians, i) => {
    const { records } = loads[i];
    return { ...medians, records, cost: (medians.seconds / records) * 1e9 };
  });
  return [
    [few, clean],
    [many, clean],
    [many, fewer],
  ].map(([ours, other]) => ({
    work: `cost with ${ours.name}`,
    against: other.name,
    ratio: ours.cost / other.cost,
    unit: "nanoseconds a record",
    onceflow: ours.cost,
    other: other.cost,
    records,
    contenders: [ours, other],
  }));
}
