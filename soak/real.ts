import { ChaosServers, chaos, type PipelineOptions, reportText } from "onceflow/testing";
import { FOLLOWED, LOTTERY, pipelineFile, RELOADS, TWO_TABLES, UPSERTS } from "../test/chaos/cases.ts";
import { FIVE_SINKS } from "../test/chaos/five-sinks.ts";
import { Tally } from "./tally.ts";

export const CASES: Readonly<Record<string, PipelineOptions>> = {
  "two-tables": TWO_TABLES,
  plain: { pipeline: pipelineFile("plain") },
  lottery: LOTTERY,
  followed: FOLLOWED,
  upserts: UPSERTS,
  reloads: RELOADS,
  "five-sinks": FIVE_SINKS,
  relay: { pipeline: pipelineFile("relay") },
};

/** Each run ends in an audit of some seconds, and its tables grow dearer to poll the longer it lasts. */
const FAULTS_A_RUN = 50;
const RATE = 1000;

/** Run number n has the seed `first + n`, and the seed picks the pipeline, so `--seed` repeats any one run. */
export async function soakReal(faults: number, first: number): Promise<Tally> {
  const tally = new Tally("real faults");
  const servers = new ChaosServers({ brokers: 3 });
  const names = Object.keys(CASES);
  try {
    for (let seed = first, left = faults; left > 0; seed++, left -= FAULTS_A_RUN) {
      const [name, count] = [names[seed % names.length], Math.min(left, FAULTS_A_RUN)];
      const repeat = `${name}: npm run soak -- --seed ${seed} --faults ${count} --seeds 0 --shard-rounds 0`;
      const report = await chaos({ rate: RATE, ...CASES[name], servers, seed, count }).catch((error) => {
        tally.failures.push(`${repeat}\n${error.stack}`);
      });
      if (!report) break;
      for (const { kind, fired } of report.faults) if (fired) tally.fired(kind);
      tally.add("runs", 1);
      tally.add("records", report.records);
      tally.add("checkpoints", report.checkpoints.length);
      for (const side of ["lost", "doubled"] as const)
        for (const table of report.tables) tally.add(side, table[side] ?? 0);
      if (!report.passed) tally.failures.push(`${repeat}\n${reportText(report)}`);
      const verdict = report.passed ? "passed" : `FAILED: ${report.problems.join(" ")}`;
      console.log(
        `${name}, seed ${seed}: ${report.drawn} faults in ${Math.round(report.duration / 1000)} s, ${verdict}`,
      );
    }
  } finally {
    await servers.close();
  }
  return tally.end();
}
