import { execFile } from "node:child_process";
import { createWriteStream, mkdtempSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import { verifiedLoad } from "../load.ts";
import { describe, type Measure, measure, median, summarize } from "../measure.ts";
import { orderJson, totalsOf } from "../orders.ts";
import type { Bench, Result } from "../work.ts";

const BLOCK = 5000;

function* lines(records: number): Generator<string> {
  yield `${Object.keys(JSON.parse(orderJson(1))).join()}\n`;
  for (let id = 1; id <= records; ) {
    let text = "";
    for (const last = Math.min(id + BLOCK, records); id <= last; id++) {
      text += `${Object.values(JSON.parse(orderJson(id))).join()}\n`;
    }
    yield text;
  }
}

/** Only its time is measured, since the server does its parsing. */
async function psqlCopy(folder: string, url: string, table: string): Promise<Measure> {
  const command = `\\copy ${table} FROM 'orders.csv' WITH (FORMAT csv, HEADER)`;
  const began = performance.now();
  await promisify(execFile)("psql", ["-X", "-v", "ON_ERROR_STOP=1", "-c", command, url], { cwd: folder });
  return { seconds: (performance.now() - began) / 1000, cpuSeconds: Number.NaN, peakMB: Number.NaN };
}

/** A CSV file into a table with no key, from start to exit: Onceflow against `psql`, which must be on the path. */
export default async function csv(bench: Bench): Promise<Result[]> {
  const { url, folder, records, runs, say } = bench;
  const path = join(folder, "orders.csv");
  await pipeline(lines(records), createWriteStream(path));
  const totals = totalsOf(records);

  const ours: Measure[] = [];
  const theirs: number[] = [];
  for (let run = 1; run <= runs; run++) {
    const copy = await verifiedLoad(bench, totals, (table) => psqlCopy(folder, url, table));
    const { checksum, ...measured } = await verifiedLoad(bench, totals, (table) => {
      const state = mkdtempSync(join(folder, "state-"));
      return measure("../dist/cli/main.js", ["load", path, url, "--table", table, "--state", state]);
    });
    if (checksum !== copy.checksum) throw new Error("Wrong output: Onceflow's rows differ from those of psql.");
    ours.push(measured);
    theirs.push(copy.seconds);
    say(`run ${run}, Onceflow: ${describe(measured)}; psql: ${copy.seconds.toFixed(2)} s`);
  }

  const summary = summarize(ours);
  const seconds = median(theirs);
  return [
    {
      work: "append from CSV",
      against: "psql \\copy",
      ratio: seconds / summary.seconds,
      unit: "records a second",
      onceflow: records / summary.seconds,
      other: records / seconds,
      records,
      contenders: [
        { name: "Onceflow", ...summary, runs: ours },
        { name: "psql \\copy", seconds, runs: theirs },
      ],
    },
  ];
}
