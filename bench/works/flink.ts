import { startPostgres } from "../../src/testing/services/postgres.ts";
import { query } from "../../test/support/sql.ts";
import { buildFlink } from "../versus/flink.ts";
import { loadRace, prepareLoad } from "../versus/loads.ts";
import { prepareQueries, proveQueries } from "../versus/nexmark.ts";
import { LOADS, QUERIES } from "../versus/parts.ts";
import { against, type Race, standings } from "../versus/race.ts";
import { settingsOf } from "../versus/settings.ts";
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
  const rivals = bench.solo ? [] : [race.flink(settingsOf(race.work))];
  const [ours, ...others] = await standings(bench, race, [race.onceflow, ...rivals]);
  return others.map((other) => against(race.work, "flink", ours, other));
}

/** Onceflow and Apache Flink on the same topics, database and cores, each with a checkpoint a second. */
export default async function flink(given: Bench): Promise<Result[]> {
  const chosen = <Part extends string>(parts: readonly Part[]) =>
    parts.filter((part) => given.parts.length === 0 || given.parts.includes(part));
  const bench = await withFitServer(given);
  if (!bench.solo) await buildFlink();
  const results: Result[] = [];
  for (const work of chosen(LOADS)) {
    results.push(...(await runRace(bench, loadRace(bench, work, await prepareLoad(bench, work)))));
  }
  const queries = chosen(QUERIES);
  if (queries.length > 0) {
    if (!bench.solo) await proveQueries(bench, queries);
    const raceOf = await prepareQueries(bench);
    for (const work of queries) results.push(...(await runRace(bench, raceOf(work))));
  }
  return results;
}
