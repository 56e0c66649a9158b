import { fileURLToPath } from "node:url";
import { query } from "../../test/support/sql.ts";
import { median } from "../measure.ts";
import type { Bench, Result } from "../work.ts";
import { Watched } from "./process.ts";

/** Where a program that follows a topic works. */
export interface Place {
  readonly topic: string;
  readonly table: string;
  readonly group: string;
  readonly state: string;
}

export interface Follower {
  readonly name: string;
  /** It may write a row twice. */
  readonly repeats?: boolean;
  start(place: Place): Watched;
}

export function startOnceflow(args: readonly string[], { state }: Place, env?: Record<string, string>): Watched {
  const main = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
  return new Watched(process.execPath, [main, ...args, "--state", state], env);
}

export function followingLoad({ brokers, url }: Bench, place: Place, ...flags: string[]): Watched {
  const { topic, table, group } = place;
  return startOnceflow(
    ["load", `kafka://${brokers[0]}/${topic}`, url, "--table", table, "--group", group, ...flags],
    place,
  );
}

/** Waits until the table has the ids from 1 to `sent`, and checks that it has nothing else. */
export async function verify({ url }: Bench, follower: Follower, running: Watched, table: string, sent: number) {
  const count = async (what: string) => Number((await query(url, `SELECT ${what} AS n FROM ${table}`))[0].n);
  const rows = follower.repeats ? "DISTINCT id" : "id";
  await running.until("the last record", async () => (await count(`count(${rows})`)) >= sent, 500);
  if ((await count(`sum(${rows})`)) !== (sent * (sent + 1)) / 2) throw new Error(`Wrong output from ${follower.name}.`);
}

/** Compares times, of which Onceflow's are first. With only those there is nothing to compare. */
export function timeResults(work: string, unit: string, timed: readonly { name: string; runs: number[] }[]): Result[] {
  const [onceflow, other] = timed.map(({ runs }) => median(runs));
  if (other === undefined) return [];
  return [
    { work, against: "flink", ratio: onceflow / other, unit, onceflow, other, lowerIsBetter: true, contenders: timed },
  ];
}
