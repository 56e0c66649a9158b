import { listenAsRegistry } from "../../test/formats/registry-server.ts";
import { CASES } from "../survey/cases.ts";
import { Inputs } from "../survey/inputs.ts";
import { trials } from "../survey/trial.ts";
import type { Bench, Result } from "../work.ts";

const SMALL = 1000;
const HEADINGS = ["Case", "Small run, s", "Records", "Time, s", "CPU, s", "Peak, MB", "Growth of time / CPU / peak"];

/**
 * Every feature, once at each of three sizes. The small size goes through both the command line and the API. The
 * others go through the command line for a load, and through the API for a pipeline.
 */
export default async function survey(bench: Bench): Promise<Result[]> {
  const { parts, records, say, defer } = bench;
  const registry = await listenAsRegistry();
  defer(async () => registry.close());
  const trial = trials(bench, new Inputs(bench, registry), registry.url);
  const row = (cells: readonly string[]) => say(`| ${cells.join(" | ")} |`);
  say("A small run is through the command line / the API. Growth is from a tenth of the records.");
  row(HEADINGS);
  row(HEADINGS.map(() => "---"));

  const results: Result[] = [];
  for (const name of parts.length > 0 ? parts : Object.keys(CASES)) {
    const { share = 1, steps } = CASES[name];
    const tenthCount = Math.ceil((records * share) / 50);
    const [smallCount, count] = [Math.min(SMALL, Math.ceil(tenthCount / 10)), tenthCount * 10];
    const door = steps ? "API" : "command line";
    const small = [await trial(name, smallCount, "command line"), await trial(name, smallCount, "API")];
    const tenth = await trial(name, tenthCount, door);
    const large = await trial(name, count, door);
    const growth = (["seconds", "cpuSeconds", "peakMB"] as const).map((figure) => large[figure] / tenth[figure]);
    row([
      `\`${name}\``,
      small.map(({ seconds }) => seconds.toFixed(2)).join(" / "),
      count.toLocaleString("en"),
      large.seconds.toFixed(1),
      large.cpuSeconds.toFixed(1),
      large.peakMB.toFixed(0),
      growth.map((ratio) => ratio.toFixed(1)).join(" / "),
    ]);
    const [onceflow, other] = [count / large.seconds, tenthCount / tenth.seconds];
    const rates = { ratio: onceflow / other, unit: "records a second", onceflow, other };
    results.push({ work: name, against: "a tenth of the records", ...rates, records: count, small, tenth, large });
  }
  return results;
}
