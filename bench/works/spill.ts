import { writeLines } from "../lines.ts";
import { draw } from "../orders.ts";
import { inTurns, onceflowRun } from "../turns.ts";
import type { Bench, Result } from "../work.ts";

const LIMIT_MB = 1000;

/** 100 hexadecimal digits, which compress no better than a real digest's. */
function keyOf(id: number): string {
  let key = id.toString(16).padStart(10, "0");
  for (let salt = 1; key.length < 100; salt++) key = (2 ** 24 + draw(id, salt, 2 ** 24)).toString(16).slice(1) + key;
  return key;
}

/** `dedupe` over 20 million keys of 100 bytes. Every sixth record revisits an earlier key at random. One run. */
export default async function spill(bench: Bench): Promise<Result[]> {
  const keys = 2 * bench.records;
  const records = keys + Math.floor(keys / 5);
  const input = await writeLines(bench, records, (index) => {
    const seen = index - Math.floor(index / 6);
    const id = index % 6 === 5 ? draw(index, 99, seen) : seen;
    return `{"id":${id},"key":"${keyOf(id)}"}`;
  });
  const work = `memory with ${keys.toLocaleString("en")} keys of 100 bytes`;
  const match = { work, records, env: { INPUT: input }, total: ["count(*)", keys], columns: "id" } as const;
  const [{ peakMB, seconds }] = await inTurns({ ...bench, runs: 1 }, match, { Onceflow: onceflowRun("unique") });
  const recordsPerSecond = records / seconds;
  bench.say(`${Math.round(recordsPerSecond).toLocaleString("en")} records a second`);
  const figures = { unit: "MB at the peak", onceflow: peakMB, other: LIMIT_MB, lowerIsBetter: true };
  return [{ work, against: "a limit of 1 GB", ratio: peakMB / LIMIT_MB, ...figures, records, recordsPerSecond }];
}
