import { startPostgres } from "../../src/testing/services/postgres.ts";
import { query } from "../../test/support/sql.ts";
import { appendResults } from "../versus/append.ts";
import { buildFlink } from "../versus/flink.ts";
import { latency } from "../versus/latency.ts";
import { archiveLoadClasses, loadRace, prepareLoad } from "../versus/loads.ts";
import { prepareQueries, proveQueries } from "../versus/nexmark.ts";
import { LOADS, QUERIES, RECOVERIES } from "../versus/parts.ts";
import { against, lap, type Race, standings } from "../versus/race.ts";
import { recovery } from "../versus/recovery.ts";
import { settingsOf } from "../versus/settings.ts";
import { sweep } from "../versus/sweep.ts";
import { totals } from "../versus/totals.ts";
import type { Bench, Result } from "../work.ts";

/** The XA sink needs prepared transactions, and latency is read from commit times. A server that lacks them is not used. */
async function withFitServer(bench: Bench): Promise<Bench> {
  const [{ fit }] = await query(
    bench.url,
    "SELECT current_setting('max_prepared_transactions')::int >= 16 AND current_setting('track_commit_timestamp')::bool AS fit",
  );
  if (fit) return bench;
  const server = await startPostgres({ settings: { max_prepared_transactions: 32, track_commit_timestamp: "on" } });
  bench.defer(() => server.close());
  return { ...bench, url: server.url };
}

async function runRace(bench: Bench, race: Race): Promise<Result[]> {
  if (bench.sweep) return sweep(bench, race).then(() => []);
  const rivals = bench.solo ? [] : [race.flink(settingsOf(race.work))];
  const [ours, ...others] = await standings(bench, race, [race.onceflow, ...rivals]);
  return others.map((other) => against(race.work, "flink", ours, other));
}

/** Flink's best rate in the plain load. If that has not run, it runs once now. */
async function topRate(bench: Bench, results: readonly Result[]): Promise<number> {
  const known = results.find(({ work }) => work === "append");
  if (known) return known.other;
  await buildFlink();
  const race = loadRace(bench, "append", await prepareLoad(bench, "append"));
  return (await lap(bench, race, race.flink(settingsOf("append")))).steady;
}

/** Onceflow and Apache Flink on the same topics, database and cores. */
export default async function flink(given: Bench): Promise<Result[]> {
  const chosen = <Part extends string>(parts: readonly Part[]) =>
    parts.filter((part) => given.parts.length === 0 || given.parts.includes(part));
  const bench = await withFitServer(given);
  if (!bench.solo) await buildFlink().then(() => archiveLoadClasses(bench));
  const results: Result[] = [];
  for (const work of chosen(LOADS)) {
    const load = await prepareLoad(bench, work);
    const race = loadRace(bench, work, load);
    const crowded = work === "append" && !bench.solo && !bench.sweep;
    results.push(...(await (crowded ? appendResults(bench, race, load) : runRace(bench, race))));
  }
  const queries = chosen(QUERIES);
  if (queries.length > 0) {
    if (!bench.solo && !bench.sweep) await proveQueries(bench, queries);
    const raceOf = await prepareQueries(bench);
    for (const work of queries) results.push(...(await runRace(bench, raceOf(work))));
  }
  if (bench.sweep) return [];
  for (const work of chosen(RECOVERIES)) results.push(...(await recovery(bench, work)));
  if (chosen(["latency"]).length > 0) {
    results.push(...(await latency(bench, Number(process.env.BENCH_RATE ?? (await topRate(bench, results)) / 2))));
  }
  return [...results, ...totals(results)];
}
