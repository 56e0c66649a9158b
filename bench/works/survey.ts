import { listenAsRegistry } from "../../test/formats/registry-server.ts";
import { CASES } from "../survey/cases.ts";
import { Inputs } from "../survey/inputs.ts";
import { trials } from "../survey/trial.ts";
import type { Bench, Result } from "../work.ts";

const SMALL = 1000;
const HEADINGS = ["Case", "Small run, s", "Records", "Time, s", "CPU, s", "Peak, MB", "Growth of time / CPU / peak"];

/** Every feature at three sizes. The small and the large one go through both the command line and the API. */
export default async function survey(bench: Bench): Promise<Result[]> {
  const { parts, records, say, defer } = bench;
  const registry = await listenAsRegistry();
  defer(async () => registry.close());
  const trial = trials(bench, new Inputs(bench, registry), registry.url);
  const row = (cells: readonly string[]) => say(`| ${cells.join(" | ")} |`);
  const bothDoors = async (name: string, count: number) => [
    await trial(name, count, "command line"),
    await trial(name, count, "API"),
  ];
  say("A pair of times is the command line's / the API's. The rest is the command line's.");
  say("Growth is from a tenth of the records.");
  row(HEADINGS);
  row(HEADINGS.map(() => "---"));

  const results: Result[] = [];
  for (const name of parts.length > 0 ? parts : Object.keys(CASES)) {
    const { share = 1 } = CASES[name];
    const tenthCount = Math.ceil((records * share) / 50);
    const [smallCount, count] = [Math.min(SMALL, Math.ceil(tenthCount / 10)), tenthCount * 10];
    const small = await bothDoors(name, smallCount);
    const tenth = await trial(name, tenthCount, "command line");
    const [large, largeByApi] = await bothDoors(name, count);
    const growth = (["seconds", "cpuSeconds", "peakMB"] as const).map((figure) => large[figure] / tenth[figure]);
    row([
      `\`${name}\``,
      small.map(({ seconds }) => seconds.toFixed(2)).join(" / "),
      count.toLocaleString("en"),
      [large, largeByApi].map(({ seconds }) => seconds.toFixed(1)).join(" / "),
      large.cpuSeconds.toFixed(1),
      large.peakMB.toFixed(0),
      growth.map((ratio) => ratio.toFixed(1)).join(" / "),
    ]);
    const [onceflow, other] = [count / large.seconds, tenthCount / tenth.seconds];
    const rates = { ratio: onceflow / other, unit: "records a second", onceflow, other };
    const runs = { small, tenth, large, largeByApi };
    results.push({ work: name, against: "a tenth of the records", ...rates, records: count, ...runs });
  }
  return results;
}
