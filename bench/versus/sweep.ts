import type { Bench } from "../work.ts";
import { lap, type Race, standings } from "./race.ts";
import { isQuery, type Settings, settingsOf, store } from "./settings.ts";

type Choices = { readonly [Name in keyof Settings]?: readonly Settings[Name][] };

/** The heap comes last, so that it is sized for the other winners. */
const SHARED: Choices = {
  parallelism: [1, 2, 4],
  objectReuse: [true, false],
  collector: ["Parallel", "G1", "Serial"],
  heapMB: [192, 256, 512, 1024, 2048],
};
const LOADS: Choices = { sink: ["at-least-once", "XA"], batch: [1000, 5000, 20_000] };
const OWN: Record<string, Choices> = {
  append: { api: ["DataStream", "SQL"] },
  q4: { script: ["q4", "q4-interval", "q4-temporal"] },
  q7: { script: ["q7", "q7-top"] },
};

/**
 * Rates that keep this share of the best are taken as equal. Of those the stored value stays, except that the smallest
 * heap wins: a larger one would only flatter Onceflow's memory.
 */
const NEARLY = 0.95;

/** Tries each value of one setting after the other, and stores the winner before it goes on to the next. */
export async function sweep(bench: Bench, race: Race): Promise<void> {
  const { work } = race;
  const choices = { ...OWN[work], ...(isQuery(work) ? { miniBatch: [false, true] } : LOADS), ...SHARED };
  const { digest } = await lap(bench, race, race.onceflow);
  const known = new Map<string, number>();
  const rateWith = async (change: Partial<Settings>) => {
    const settings = { ...settingsOf(work), ...change };
    const key = JSON.stringify(settings);
    const runner = { ...race.flink(settings), name: `Flink with ${JSON.stringify(change)}` };
    const failed = (error: Error) => void bench.say(`${runner.name} failed: ${error.message.slice(-300)}`);
    if (!known.has(key)) {
      const [done] = (await standings(bench, race, [runner]).catch(failed)) ?? [];
      if (done && done.runs[0].digest !== digest) throw new Error(`Wrong output from ${runner.name}.`);
      known.set(key, done?.steady ?? 0);
    }
    return known.get(key) as number;
  };
  for (const [name, values] of Object.entries(choices)) {
    if (bench.sweep !== true && !bench.sweep?.includes(name)) continue;
    const rates: number[] = [];
    for (const value of values) rates.push(await rateWith({ [name]: value }));
    const enough = Math.max(...rates) * NEARLY;
    if (enough === 0) throw new Error(`Flink failed with every ${name}.`);
    const good = values.filter((_, index) => rates[index] >= enough);
    const kept = good.find((value) => value === settingsOf(work)[name as keyof Settings]);
    const winner = name === "heapMB" ? good[0] : (kept ?? values[rates.indexOf(Math.max(...rates))]);
    store(work, { [name]: winner });
    bench.say(`${work}: ${name} is ${winner}`);
  }
}
