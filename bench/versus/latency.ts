import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { rollBackPrepared } from "../../src/testing/services/prepared.ts";
import { query } from "../../test/support/sql.ts";
import { COLUMNS, order } from "../orders.ts";
import { createTopic } from "../topics.ts";
import type { Bench, Result } from "../work.ts";
import { Feed } from "./feed.ts";
import { loadJob, startFlink } from "./flink.ts";
import { type Follower, followingLoad, timeResults, verify } from "./followers.ts";
import { createTable } from "./loads.ts";
import { newGroup, rate } from "./race.ts";
import { settingsOf } from "./settings.ts";

/** In milliseconds. From the first row on, the rate rises, is held while the contender warms up, and is measured. */
const [RISE, HOLD, MEASURED] = [6000, 6000, 5000];
const CHECKPOINT_EVERY = 100;

function stamped(id: number, now: string): string {
  const { customer, sku, qty, cents, paid } = order(id);
  return `{"id":${id},"customer":${customer},"sku":"${sku}","qty":${qty},"price":${cents / 100},"paid":${paid},"at":"${now}"}`;
}

/** Each row holds the time at which it was produced, and the server knows when it was committed. */
async function p99(bench: Bench, perSecond: number, follower: Follower): Promise<number> {
  const [topic, table] = [await createTopic(bench), await createTable(bench, COLUMNS)];
  const running = follower.start({ topic, table, group: newGroup(), state: mkdtempSync(join(bench.folder, "state-")) });
  let began = Infinity;
  const share = () => Math.min(1, Math.max(0.001, (performance.now() - began) / RISE));
  const feed = new Feed(bench, topic, () => perSecond * share(), stamped);
  try {
    await running.until("a row", async () => (await query(bench.url, `SELECT FROM ${table} LIMIT 1`)).length, 200);
    began = performance.now();
    await sleep(RISE + HOLD);
    const warm = feed.sent;
    await sleep(MEASURED);
    await feed.stop();
    await sleep(5 * CHECKPOINT_EVERY);
    await verify(bench, follower, running, table, feed.sent);
    const waited = "extract(epoch FROM pg_xact_commit_timestamp(xmin) - at)::float8 * 1000";
    const sql = `SELECT percentile_disc('{0.5,0.99}'::float8[]) WITHIN GROUP (ORDER BY ${waited}) AS ms FROM ${table} WHERE id > ${warm}`;
    const [middle, high] = (await query(bench.url, sql))[0].ms;
    const reached = rate(((feed.sent - warm) / MEASURED) * 1000);
    bench.say(`latency, ${follower.name}: p99 ${high.toFixed(0)} ms, median ${middle.toFixed(0)} ms, at ${reached}`);
    return high;
  } finally {
    await Promise.all([running.kill(), feed.stop()]);
    await rollBackPrepared((sql) => query(bench.url, sql));
  }
}

/** From produce to visible, against Flink's XA sink. */
export async function latency(bench: Bench, perSecond: number): Promise<Result[]> {
  const onceflow: Follower = {
    name: "Onceflow",
    start: (place) => followingLoad(bench, place, "--checkpoint-every", `${CHECKPOINT_EVERY}ms`),
  };
  const flink: Follower = {
    name: "Flink, XA sink",
    start({ topic, table, group, state }) {
      const job = { ...loadJob(bench.url, table, { topic, columns: COLUMNS }), group, follow: true };
      return startFlink(
        bench,
        { ...settingsOf("latency"), sink: "XA" },
        { ...job, checkpointEvery: CHECKPOINT_EVERY },
        state,
      );
    },
  };
  const followers = bench.solo ? [onceflow] : [onceflow, flink];
  const timed = followers.map(({ name }) => ({ name, runs: [] as number[] }));
  for (let run = 0; run < bench.runs; run++) {
    for (const [index, follower] of followers.entries()) timed[index].runs.push(await p99(bench, perSecond, follower));
  }
  return timeResults("latency", "ms at the 99th percentile", timed).map((result) => ({ ...result, perSecond }));
}
