import type { Bench } from "../work.ts";
import { type Lap, lap, type Race } from "./race.ts";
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

/** A smaller heap wins if it keeps this share of the best rate: a larger one would only flatter Onceflow's memory. */
const NEARLY = 0.95;

/** Tries each value of one setting after the other, and stores the winner before it goes on to the next. */
export async function sweep(bench: Bench, race: Race): Promise<void> {
  const { work } = race;
  const choices = { ...OWN[work], ...(isQuery(work) ? { miniBatch: [false, true] } : LOADS), ...SHARED };
  const { digest } = await lap(bench, race, race.onceflow);
  const laps = new Map<string, Lap | undefined>();
  const rateWith = async (change: Partial<Settings>) => {
    const settings = { ...settingsOf(work), ...change };
    const key = JSON.stringify(settings);
    const runner = { ...race.flink(settings), name: `Flink with ${JSON.stringify(change)}` };
    const failed = (error: Error) => void bench.say(`${runner.name} failed: ${error.message.slice(-300)}`);
    if (!laps.has(key)) laps.set(key, await lap(bench, race, runner).catch(failed));
    const done = laps.get(key);
    if (done && done.digest !== digest) throw new Error(`Wrong output from ${runner.name}.`);
    return done?.steady ?? 0;
  };
  for (const [name, values] of Object.entries(choices)) {
    if (bench.sweep !== true && !bench.sweep?.includes(name)) continue;
    const rates: number[] = [];
    for (const value of values) rates.push(await rateWith({ [name]: value }));
    const enough = Math.max(...rates) * (name === "heapMB" ? NEARLY : 1);
    if (enough === 0) throw new Error(`Flink failed with every ${name}.`);
    const winner = values[rates.findIndex((rate) => rate >= enough)];
    store(work, { [name]: winner });
    bench.say(`${work}: ${name} is ${winner}`);
  }
}
