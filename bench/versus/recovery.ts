import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import pg from "pg";
import { draw } from "../orders.ts";
import { createTopic, fillTopic } from "../topics.ts";
import type { Bench, Result } from "../work.ts";
import { untilOffsets } from "./commits.ts";
import { Feed } from "./feed.ts";
import { loadJob, startFlink } from "./flink.ts";
import { type Follower, followingLoad, startOnceflow, timeResults, verify } from "./followers.ts";
import { createTable } from "./loads.ts";
import { newGroup } from "./race.ts";
import { settingsOf } from "./settings.ts";

const COLUMNS = "id bigint, customer int, visits bigint";
const PER_SECOND = 200;
/** kcat sends nothing until it has read this many bytes, so shorter records would arrive in bursts. */
const KCAT_READS = 1024;
const PIPELINE = fileURLToPath(new URL("../pipelines/revisits.js", import.meta.url));

function followers(bench: Bench, work: string, keys: number): Follower[] {
  const { url, brokers } = bench;
  const onceflow: Follower = {
    name: "Onceflow",
    start(place) {
      if (keys === 0) return followingLoad(bench, place);
      const env = { KAFKA_BROKERS: brokers.join(), DATABASE_URL: url, PLACE: JSON.stringify(place) };
      return startOnceflow(["run", PIPELINE], place, env);
    },
  };
  // Flink's quickest way to a committed row: this sink does not wait for a checkpoint.
  const flink: Follower = {
    name: "Flink, at-least-once sink",
    repeats: true,
    start({ topic, table, group, state }) {
      const job = { ...loadJob(url, table, { topic, columns: COLUMNS }), group, revisits: keys > 0 };
      return startFlink(
        bench,
        { ...settingsOf(work), sink: "at-least-once" },
        { ...job, follow: true, flushEvery: 20 },
        state,
      );
    },
  };
  return bench.solo ? [onceflow] : [onceflow, flink];
}

/** Kills it again and again, and gives the milliseconds from each kill to a row that was produced after it. */
async function kills(bench: Bench, work: string, keys: number, follower: Follower): Promise<number[]> {
  const firstVisit = (index: number) => `{"id":0,"customer":${index}}`;
  const topic = await (keys > 0 ? fillTopic(bench, { records: keys, record: firstVisit }) : createTopic(bench));
  const table = await createTable(bench, COLUMNS);
  const place = { topic, table, group: newGroup(), state: mkdtempSync(join(bench.folder, "state-")) };
  const client = new pg.Client(bench.url);
  await client.connect();
  const times: number[] = [];
  let perSecond = 0;
  let running = follower.start(place);
  // A revisit gives a row only if its key is in the state, so a lost key shows as a lost row.
  const feed = new Feed(
    bench,
    topic,
    () => perSecond,
    (id) => `{"id":${id},"customer":${draw(id, 1, keys || 1000)}}`.padEnd(KCAT_READS - 1),
  );
  try {
    await untilOffsets(bench, running, place.group, (records) => records >= keys);
    perSecond = PER_SECOND;
    for (let run = 0; run < bench.runs; run++) {
      const earlier = keys + feed.sent;
      await untilOffsets(bench, running, place.group, (records) => records > earlier);
      const killed = performance.now();
      await running.kill();
      const sql = `SELECT FROM ${table} WHERE id > ${feed.sent} LIMIT 1`;
      running = follower.start(place);
      await running.until("a new row", async () => (await client.query(sql)).rowCount);
      times.push(performance.now() - killed);
      bench.say(`${work}, ${follower.name}: ${times[run].toFixed(0)} ms`);
    }
    await feed.stop();
    await verify(bench, follower, running, table, feed.sent);
    return times;
  } finally {
    await Promise.all([running.kill(), feed.stop(), client.end()]);
  }
}

/** From SIGKILL to the next committed row, when the process is started again at once. */
export async function recovery(bench: Bench, work: string): Promise<Result[]> {
  const keys = work === "recovery-state" ? Math.ceil(bench.records / 10) : 0;
  const timed = [];
  for (const follower of followers(bench, work, keys)) {
    timed.push({ name: follower.name, runs: await kills(bench, work, keys, follower) });
  }
  return timeResults(work, "ms from SIGKILL to a new row", timed).map((result) => ({ ...result, keys }));
}
