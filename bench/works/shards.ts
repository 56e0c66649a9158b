import { join } from "node:path";
import { Fleet, SHARDS } from "../../test/shards/fleet.ts";
import { deleteInternalTopics, feed } from "../../test/shards/orders.ts";
import { scratchTopic } from "../../test/support/kafka.ts";
import { uniqueName } from "../../test/support/scratch.ts";
import { median } from "../measure.ts";
import { produceOrders } from "../orders.ts";
import { type Contender, inTurns, onceflowRun, rateAgainst } from "../turns.ts";
import type { Bench, Result } from "../work.ts";

/** The defaults, in seconds. */
const [SESSION_TIMEOUT, CHECKPOINT_EVERY] = [10, 1];

/** Processes with one worker for each shard, started together. The time is the last one's, and the rest their sum. */
function processes(bench: Bench, count: number, shards?: number): Contender {
  const one = onceflowRun("sharded", "--until-end", "--workers", "1", ...(shards ? ["--shards", `${shards}`] : []));
  return async (env, state) => {
    const all = await Promise.all(Array.from({ length: count }, (_, i) => one(env, join(state, `${i}`))));
    await deleteInternalTopics(env.TABLE, bench.brokers);
    const sum = (of: "cpuSeconds" | "peakMB") => all.reduce((total, measure) => total + measure[of], 0);
    return {
      seconds: Math.max(...all.map(({ seconds }) => seconds)),
      cpuSeconds: sum("cpuSeconds"),
      peakMB: sum("peakMB"),
    };
  };
}

/** Long enough that the seconds of starting and handing over do not hide the rate. */
async function scaling(bench: Bench): Promise<Result[]> {
  const records = Math.ceil(bench.records * 0.08);
  const env = { BROKER: bench.brokers[0], TOPIC: await produceOrders(bench, records), WORK: "heavy", ROUNDS: "32000" };
  return rateAgainst(
    bench,
    {
      work: "a step of 32,000 rounds in two processes",
      records,
      env,
      total: ["count(*)", records],
      columns: "id, score",
    },
    { "two processes": processes(bench, 2, 2), "one process": processes(bench, 1) },
  );
}

/** What two shards in one process cost more than none. The servers' share shows only in the time. */
async function shuffles(bench: Bench): Promise<Result[]> {
  const records = Math.ceil(bench.records * 0.3);
  const input = { BROKER: bench.brokers[0], TOPIC: await produceOrders(bench, records) };
  const matches = [
    {
      work: "a shuffle of every row",
      WORK: "rows",
      total: ["count(*)", records],
      columns: "id, customer, sku, qty, at",
    },
    {
      work: "a combined shuffle",
      WORK: "combined",
      total: ["count(DISTINCT qty)", 12],
      columns: "qty, window_start, orders, ids",
    },
  ] as const;
  const results: Result[] = [];
  for (const { WORK, ...match } of matches) {
    const contenders = await inTurns(
      bench,
      { ...match, records, env: { ...input, WORK } },
      { "two shards": processes(bench, 1, 2), "no shards": processes(bench, 1) },
    );
    const [onceflow, other] = contenders.map(({ cpuSeconds }) => (cpuSeconds / records) * 1e9);
    const unit = "CPU nanoseconds a record";
    results.push({
      work: match.work,
      against: "no shards",
      ratio: onceflow / other,
      unit,
      onceflow,
      other,
      records,
      contenders,
    });
  }
  return results;
}

/** From the kill of one of three processes until each of the six shards has committed in the other two. */
async function takeover({ brokers, url, folder, runs, say, defer }: Bench): Promise<Result[]> {
  const [topic, name] = [await scratchTopic({ partitions: SHARDS, brokers }), uniqueName()];
  const fleet = new Fleet({ broker: brokers[0], topic: topic.name, url, name, folder }, []);
  const feeding = await feed(topic);
  defer(async () => {
    await Promise.all([feeding.stop(), fleet.close()]);
    await Promise.all([topic.delete(), deleteInternalTopics(name, brokers)]);
  });
  const times: number[] = [];
  for (let run = 1; run <= runs; run++) {
    while (fleet.loaders.length < 3) await fleet.add();
    await fleet.steady();
    const began = performance.now();
    await fleet.remove(fleet.loaders[0], "SIGKILL");
    await fleet.steady();
    times.push((performance.now() - began) / 1000);
    say(`run ${run}, takeover: ${times[run - 1].toFixed(2)} s`);
  }
  const [onceflow, other] = [median(times), SESSION_TIMEOUT + 2 * CHECKPOINT_EVERY];
  const against = "the session timeout and two checkpoints";
  return [{ work: "takeover after a kill", against, ratio: onceflow / other, unit: "seconds", onceflow, other, times }];
}

export default async function shards(bench: Bench): Promise<Result[]> {
  const results: Result[] = [];
  for (const part of [scaling, shuffles, takeover]) results.push(...(await part(bench)));
  return results;
}
