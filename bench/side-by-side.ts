import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { query } from "../test/support/sql.ts";
import { writeLines } from "./lines.ts";
import { describe, median } from "./measure.ts";
import { order, orderJson } from "./orders.ts";
import type { Contender } from "./turns.ts";
import type { Bench } from "./work.ts";

// A difference of 2% drowns in the noise between one run and the next. So two contenders share one core at the same
// time, where whatever else the machine does hits both, and their CPU time is compared.

const MOST_RECORDS = 6_000_000;
const FEW_RECORDS = 1000;
const CORES = [0, 1];
const PIN = fileURLToPath(new URL("pin.cjs", import.meta.url));

interface Input {
  readonly path: string;
  /** What pipelines/observed.js must make of it. */
  readonly boxes: number;
}

async function inputOf(bench: Bench, records: number): Promise<Input> {
  let boxes = 0;
  const path = await writeLines(bench, records, (index) => {
    const { qty } = order(index + 1);
    if (qty > 1) boxes += Math.ceil(qty / 4);
    return orderJson(index + 1);
  });
  return { path, boxes };
}

async function verified({ url, folder }: Bench, input: Input, contender: Contender, table: string, core: number) {
  const state = mkdtempSync(join(folder, "state-"));
  const measured = await contender(
    {
      INPUT: input.path,
      DATABASE_URL: url,
      TABLE: table,
      BENCH_CORE: String(core),
      NODE_OPTIONS: `--require ${JSON.stringify(PIN)}`,
    },
    state,
  );
  const [{ boxes }] = await query(url, `SELECT sum(boxes) AS boxes FROM ${table}`);
  if (Number(boxes) !== input.boxes) throw new Error("Wrong output.");
  await query(url, `DROP TABLE ${table}`);
  rmSync(state, { recursive: true });
  return measured;
}

/** Two ways to run pipelines/observed.js. The CPU time of starting, from runs on a few records, is given apart. */
export async function sideBySide(bench: Bench, contenders: readonly [ours: Contender, other: Contender]) {
  const records = Math.min(bench.records, MOST_RECORDS);
  let tables = 0;
  /** The cores also take turns at which contender is started first. */
  const pair = async (input: Input, core: number) => {
    const turn = <T>(both: readonly T[]) => (core % 2 ? both.toReversed() : both);
    const running = turn(contenders).map((contender) => verified(bench, input, contender, `results_${++tables}`, core));
    const measured = turn(await Promise.all(running));
    bench.say(`core ${core}: ${measured.map(describe).join(" beside ")}`);
    return measured;
  };
  const pairs = async (input: Input, rounds: number) => {
    const measured = [];
    for (let round = 0; round < rounds; round++)
      measured.push(...(await Promise.all(CORES.map((core) => pair(input, core)))));
    return measured;
  };
  const short = await pairs(await inputOf(bench, FEW_RECORDS), 2);
  const long = await pairs(await inputOf(bench, records), bench.runs);
  const starts = [0, 1].map((side) => median(short.map((pair) => pair[side].cpuSeconds)));
  const rates = long.map((pair) => pair.map(({ cpuSeconds }, side) => records / (cpuSeconds - starts[side])));
  const ratios = rates.map(([ours, other]) => ours / other);
  const mean = ratios.reduce((sum, ratio) => sum + ratio) / ratios.length;
  const error = Math.sqrt(
    ratios.reduce((sum, ratio) => sum + (ratio - mean) ** 2, 0) / (ratios.length - 1) / ratios.length,
  );
  const [onceflow, other] = [0, 1].map((side) => median(rates.map((pair) => pair[side])));
  bench.say(`ratios by pair: ${ratios.map((ratio) => ratio.toFixed(3)).join(" ")}`);
  bench.say(`mean ${mean.toFixed(3)}, standard error ${error.toFixed(3)}`);
  bench.say(`starting: ${starts.map((seconds) => seconds.toFixed(2)).join(" and ")} CPU s`);
  return { ratio: mean, error, unit: "records a CPU second", onceflow, other, records, starts, pairs: long };
}
