import { startKafka } from "../src/testing/services/kafka.ts";
import { startPostgres } from "../src/testing/services/postgres.ts";
import { FAULTS, trial } from "../test/shards/trial.ts";
import { Tally } from "./tally.ts";

/** A round takes about a minute. */
const ROUNDS_A_RUN = 4;

/** Each round has every fault of a group of processes once. Run number n has the seed `first + n`. */
export async function soakShards(rounds: number, first: number): Promise<Tally> {
  const tally = new Tally("faults of sharded processes");
  const [kafka, postgres] = await Promise.all([startKafka(), startPostgres()]);
  try {
    for (let seed = first, left = rounds; left > 0; seed++, left -= ROUNDS_A_RUN) {
      const count = Math.min(left, ROUNDS_A_RUN);
      const report = await trial(seed, count, kafka.brokers[0], postgres.url).catch((error) => {
        tally.failures.push(
          `npm run soak -- --seed ${seed} --shard-rounds ${count} --faults 0 --seeds 0\n${error.stack}`,
        );
      });
      console.log(
        `shards, seed ${seed}: ${count * Object.keys(FAULTS).length} faults, ${report ? "passed" : "FAILED"}`,
      );
      if (!report) continue;
      for (const fault of report.faults) tally.fired(fault);
      tally.add("runs", 1);
      tally.add("records", report.records);
      tally.add("windows", report.windows);
    }
  } finally {
    await Promise.all([kafka.close(), postgres.close()]);
  }
  return tally.end();
}
