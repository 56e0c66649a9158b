import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { query } from "../test/support/sql.ts";
import { describe, type Measure, measure, summarize } from "./measure.ts";
import type { Bench, Result } from "./work.ts";

/** A program that reads INPUT and creates and fills the table TABLE of DATABASE_URL. */
export type Contender = (env: Record<string, string>, state: string) => Promise<Measure>;

let tables = 0;

/** `onceflow run` on a file of pipelines/. */
export function onceflowRun(name: string, ...flags: string[]): Contender {
  const path = fileURLToPath(new URL(`pipelines/${name}.js`, import.meta.url));
  return (env, state) =>
    measure("../dist/cli/main.js", ["run", path, "--name", env.TABLE, "--state", state, ...flags], env);
}

export interface Match {
  readonly work: string;
  readonly records: number;
  readonly env: Record<string, string>;
  /** An aggregate over the output, and its right value. */
  readonly total: readonly [sql: string, value: number];
  /** The columns in which all outputs must be equal. */
  readonly columns: string;
}

/** Runs each contender in turn, verifies every output, and gives their medians. */
export async function inTurns(bench: Bench, match: Match, contenders: Record<string, Contender>) {
  const { url, folder, runs, say } = bench;
  const entries = Object.entries(contenders).map(([name, start]) => ({ name, start, runs: [] as Measure[] }));
  let agreed: string | undefined;
  for (let run = 1; run <= runs; run++) {
    for (const { name, start, runs: measures } of entries) {
      const table = `results_${++tables}`;
      const state = mkdtempSync(join(folder, "state-"));
      await query(url, "CHECKPOINT");
      const measured = await start({ ...match.env, DATABASE_URL: url, TABLE: table }, state);
      const [{ total, checksum }] = await query(
        url,
        `SELECT ${match.total[0]} AS total, sum(hash_record_extended(row(${match.columns}), 0)) AS checksum FROM ${table}`,
      );
      agreed ??= checksum;
      if (Number(total) !== match.total[1] || checksum !== agreed) throw new Error(`Wrong output from ${name}.`);
      await query(url, `DROP TABLE ${table}`);
      rmSync(state, { recursive: true });
      measures.push(measured);
      say(`run ${run}, ${name}: ${describe(measured)}`);
    }
  }
  return entries.map(({ name, runs }) => ({ name, ...summarize(runs), runs }));
}

/** The first contender's rate over the second's. */
export async function rateAgainst(
  bench: Bench,
  match: Match,
  contenders: Record<string, Contender>,
): Promise<Result[]> {
  const [ours, other] = await inTurns(bench, match, contenders);
  const { work, records } = match;
  const rates = { unit: "records a second", onceflow: records / ours.seconds, other: records / other.seconds };
  return [
    { work, against: other.name, ratio: other.seconds / ours.seconds, ...rates, records, contenders: [ours, other] },
  ];
}
