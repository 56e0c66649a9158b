import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { query } from "../test/support/sql.ts";
import { type Measure, measure } from "./measure.ts";
import { COLUMNS } from "./orders.ts";
import type { Bench } from "./work.ts";

let tables = 0;

/** The arguments of `onceflow load` with its default settings, and a new state folder. */
export function loadArguments({ brokers, url, folder }: Bench, topic: string, table: string): string[] {
  const state = mkdtempSync(join(folder, "state-"));
  return ["load", `kafka://${brokers[0]}/${topic}`, url, "--table", table, "--until-end", "--state", state];
}

export function onceflowLoad(bench: Bench, topic: string, table: string, ...flags: string[]): Promise<Measure> {
  return measure("../dist/cli/main.js", [...loadArguments(bench, topic, table), ...flags]);
}

/**
 * Has a contender load a new table, after a CHECKPOINT so that it pays for no earlier writes. The table must add up
 * to `totals`. Its checksum covers every value of every row, for comparing contenders with each other.
 */
export async function verifiedLoad(
  { url }: Bench,
  totals: string,
  load: (table: string) => Promise<Measure>,
): Promise<Measure & { readonly checksum: string }> {
  const table = `orders_${++tables}`;
  await query(url, `CREATE TABLE ${table} (${COLUMNS})`);
  await query(url, "CHECKPOINT");
  const measured = await load(table);
  const [{ found, checksum }] = await query(
    url,
    `SELECT concat_ws(' ', count(*), sum(id), sum(customer), sum(qty), (sum(price) * 100)::bigint, sum(paid::int)) AS found,
       sum(hash_record_extended(t, 0)) AS checksum FROM ${table} t`,
  );
  if (found !== totals) throw new Error(`Wrong output: the count and sums are ${found}, and should be ${totals}.`);
  await query(url, `DROP TABLE ${table}`);
  return { ...measured, checksum };
}
