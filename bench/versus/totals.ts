import type { Result } from "../work.ts";
import { QUERIES } from "./parts.ts";
import type { Standing } from "./race.ts";
import { isQuery } from "./settings.ts";

function geometricMean(values: readonly number[]): number {
  return Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);
}

function overall(work: string, unit: string, pairs: readonly (readonly number[])[]): Result {
  const [onceflow, other] = [0, 1].map((side) => geometricMean(pairs.map((pair) => pair[side])));
  return { work, against: "flink", ratio: onceflow / other, unit, onceflow, other };
}

/** The rows that sum up others, as geometric means: Nexmark's if all its queries ran, and the peak memory of all races. */
export function totals(results: readonly Result[]): Result[] {
  const races = results.filter(({ against, memoryRatio }) => against === "flink" && memoryRatio);
  const rates = races.filter(({ work }) => isQuery(work)).map(({ onceflow, other }) => [onceflow, other]);
  const peaks = races.map(({ contenders }) => (contenders as Standing[]).map(({ peakMB }) => peakMB));
  return [
    ...(rates.length === QUERIES.length ? [overall("nexmark", "records a second", rates)] : []),
    ...(peaks.length > 0 ? [{ ...overall("memory", "MB at the peak", peaks), lowerIsBetter: true }] : []),
  ];
}
