import { simulate } from "onceflow/testing";
import { SCENARIOS } from "../test/simulation/scenarios.ts";
import { Tally } from "./tally.ts";

/** Seeds between two lines of progress. */
const STRIDE = 10_000;

/** The scenarios take turns, each with seeds of its own. */
export async function soakSimulated(seeds: number, first: number): Promise<Tally> {
  const tally = new Tally("simulated faults");
  const stride = Math.min(STRIDE, Math.ceil(seeds / SCENARIOS.length));
  for (let turn = 0, done = 0; done < seeds; turn++, done += stride) {
    const { name, pipeline, options } = SCENARIOS[turn % SCENARIOS.length];
    const report = await simulate(pipeline, { ...options, seed: first + done, seeds: Math.min(stride, seeds - done) });
    for (const [kind, count] of Object.entries(report.faults)) tally.fired(kind, count);
    tally.add("seeds", report.seeds);
    tally.add("rightly stopped with a follower ahead", report.diverged);
    for (const { seed, problems } of report.failures)
      tally.failures.push(`${name}, seed ${seed}: ${problems.join("\n")}`);
    const failed = report.failures.map(({ seed }) => seed).join(" ") || "none";
    console.log(`${name}, seeds from ${first + done}: ${report.seeds} run, ${failed} failed`);
  }
  return tally.end();
}
