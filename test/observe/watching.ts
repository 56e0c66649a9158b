import type { Program, RunOptions } from "../../src/runtime/options.ts";
import { run } from "../../src/runtime/run.ts";
import { type ObserveOptions, observe } from "../../src/telemetry/observe.ts";
import { releaseAfterTest, scratchFolder } from "../support/scratch.ts";

/** Follows a program's input under observation, until `stop` or the end of the test. */
export async function watching(program: Program, wanted: ObserveOptions, options: RunOptions = {}) {
  const stopper = new AbortController();
  const common = { state: scratchFolder(), workers: 1, checkpointEvery: 50, maxRejected: 1, signal: stopper.signal };
  const observation = await observe(program, { ...common, until: "follow", ...options }, wanted);
  const outcome = run(program, observation.options);
  const stop = () => {
    stopper.abort();
    return outcome;
  };
  releaseAfterTest(() => stop().then(observation.close));
  return { ...observation, outcome, stop, ...probing(observation.metricsUrl) };
}

export function probing(url: string | undefined) {
  const scrape = async () => (await fetch(`${url}/metrics`)).text();
  return {
    scrape,
    probe: async (path: string) => (await fetch(`${url}${path}`)).status,
    /** The value of the first series of this name whose labels hold this text. */
    async metric(name: string, labels = "") {
      const line = (await scrape())
        .split("\n")
        .find((one) => one.startsWith(`onceflow_${name}{`) && one.includes(labels));
      return line === undefined ? undefined : Number(line.split(" ").at(-1));
    },
  };
}
