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

/** One run of a contender. All that give a checksum of their output must give the same. */
export type Trial = () => Promise<Measure & { readonly checksum?: string }>;

export interface Medians extends Measure {
  readonly name: string;
  readonly runs: readonly Measure[];
}

/** Runs each trial in turn, as often as was asked for. */
export async function mediansOf({ runs, say }: Bench, trials: Record<string, Trial>): Promise<Medians[]> {
  const entries = Object.entries(trials).map(([name, trial]) => ({ name, trial, measures: [] as Measure[] }));
  let agreed: string | undefined;
  for (let run = 1; run <= runs; run++) {
    for (const { name, trial, measures } of entries) {
      const { checksum, ...measured } = await trial();
      agreed ??= checksum;
      if (checksum !== undefined && checksum !== agreed)
        throw new Error(`Wrong output: the rows of ${name} differ from those of the first run.`);
      measures.push(measured);
      say(`run ${run}, ${name}: ${describe(measured)}`);
    }
  }
  return entries.map(({ name, measures }) => ({ name, ...summarize(measures), runs: measures }));
}

/** The same for contenders that fill a table, which is verified. */
export function inTurns(bench: Bench, match: Match, contenders: Record<string, Contender>): Promise<Medians[]> {
  const { url, folder } = bench;
  const trials = Object.entries(contenders).map(([name, start]): [string, Trial] => [
    name,
    async () => {
      const table = `results_${++tables}`;
      const state = mkdtempSync(join(folder, "state-"));
      await query(url, "CHECKPOINT");
      const measured = await start({ ...match.env, DATABASE_URL: url, TABLE: table }, state);
      const [{ total, checksum }] = await query(
        url,
        `SELECT ${match.total[0]} AS total, sum(hash_record_extended(row(${match.columns}), 0)) AS checksum FROM ${table}`,
      );
      if (Number(total) !== match.total[1]) throw new Error(`Wrong output from ${name}.`);
      await query(url, `DROP TABLE ${table}`);
      rmSync(state, { recursive: true });
      return { ...measured, checksum };
    },
  ]);
  return mediansOf(bench, Object.fromEntries(trials));
}

export function rateOf(work: string, records: number, ours: Medians, other: Medians): Result {
  const rates = { unit: "records a second", onceflow: records / ours.seconds, other: records / other.seconds };
  return {
    work,
    against: other.name,
    ratio: other.seconds / ours.seconds,
    ...rates,
    records,
    contenders: [ours, other],
  };
}

/** The first contender's rate over the second's. */
export async function rateAgainst(
  bench: Bench,
  match: Match,
  contenders: Record<string, Contender>,
): Promise<Result[]> {
  const [ours, other] = await inTurns(bench, match, contenders);
  return [rateOf(match.work, match.records, ours, other)];
}
