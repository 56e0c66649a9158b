import { describe, type Measure, median, summarize } from "../measure.ts";
import type { Bench, Result } from "../work.ts";
import { commitsOf, steadyRate } from "./commits.ts";
import type { Settings } from "./settings.ts";

export interface Finish extends Measure {
  /** Sums up all that it wrote. Equal for equal outputs. */
  readonly digest: string;
}

export interface Runner {
  readonly name: string;
  /** Set if its input is not the race's, so that its output is not compared with the others'. */
  readonly records?: number;
  /** Reads the whole input as this consumer group. */
  run(group: string): Promise<Finish>;
}

/** One finite input, which each runner turns into the same output. */
export interface Race {
  readonly work: string;
  readonly records: number;
  readonly onceflow: Runner;
  flink(settings: Settings): Runner;
}

export interface Lap extends Finish {
  /** In records a second. */
  readonly steady: number;
  /** The milliseconds from its start to each commit, and the records until then. They show its warm-up. */
  readonly commits: string;
}

let groups = 0;

export function newGroup(): string {
  return `bench-${process.pid}-${Date.now()}-${++groups}`;
}

export function rate(perSecond: number): string {
  return `${Math.round(perSecond).toLocaleString("en")} records a second`;
}

export async function lap(bench: Bench, race: Race, runner: Runner): Promise<Lap> {
  const [group, began] = [newGroup(), Date.now()];
  const records = runner.records ?? race.records;
  const finish = await runner.run(group);
  const commits = await commitsOf(bench, group, began);
  const steady = Math.max(steadyRate(commits, records), records / finish.seconds);
  bench.say(`${race.work}, ${runner.name}: ${rate(steady)}, ${describe(finish)}`);
  return { ...finish, steady, commits: commits.map(({ at, records }) => `${at - began}: ${records}`).join(", ") };
}

/** Runs them in turns, and gives each one's medians. */
export async function standings(bench: Bench, race: Race, runners: readonly Runner[]) {
  const laps = runners.map((): Lap[] => []);
  for (let run = 0; run < bench.runs; run++) {
    for (const [index, runner] of runners.entries()) {
      const done = await lap(bench, race, runner);
      laps[index].push(done);
      const [{ digest }] = laps[runner.records ? index : 0];
      if (done.digest !== digest)
        throw new Error(`Wrong output in ${race.work}: ${runner.name} gave ${done.digest}, after ${digest}.`);
    }
  }
  return runners.map(({ name, records = race.records }, index) => ({
    name,
    records,
    steady: median(laps[index].map(({ steady }) => steady)),
    ...summarize(laps[index]),
    runs: laps[index],
  }));
}

export type Standing = Awaited<ReturnType<typeof standings>>[number];

export function against(work: string, name: string, ours: Standing, other: Standing): Result {
  return {
    work,
    against: name,
    ratio: ours.steady / other.steady,
    unit: "records a second",
    onceflow: ours.steady,
    other: other.steady,
    records: ours.records,
    wholeRunRatio: ours.records / ours.seconds / (other.records / other.seconds),
    cpuRatio: ours.cpuSeconds / ours.records / (other.cpuSeconds / other.records),
    memoryRatio: ours.peakMB / other.peakMB,
    contenders: [ours, other],
  };
}
