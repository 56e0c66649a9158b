import { loadPacking } from "../../checkpoint/outbox.ts";
import { checkLimits } from "../../clients/calls.ts";
import { badOption, messageOf } from "../../data/errors.ts";
import { tally } from "../../data/tally.ts";
import type { Pipeline, Plan } from "../../plan/plan.ts";
import { runInMemory } from "../in-memory.ts";
import { MEMORY, type Output, type StageOptions } from "../stage.ts";
import { type Rig, type SimulatedFault, Trial } from "./trial.ts";

export interface SimulationOptions extends StageOptions {
  /** The first seed. Default: 1. */
  readonly seed?: number;
  /** How many seeds to run. Default: 100. */
  readonly seeds?: number;
  /** Fields that differ from run to run, such as a random number. They are left out of the comparison. */
  readonly ignore?: readonly string[];
  /** Further invariants of the final output. Throw to fail the seed. */
  check?(output: Output): void;
}

export interface SeedResult {
  readonly seed: number;
  /** Empty if all was well. */
  readonly problems: readonly string[];
  /** The faults, checkpoints and recoveries in virtual time. The same seed gives the same trace. */
  readonly trace: readonly string[];
}

export interface SimulationReport {
  readonly seeds: number;
  /** How often each fault fired. */
  readonly faults: Readonly<Partial<Record<SimulatedFault, number>>>;
  /** Seeds that ended, rightly, with a follower ahead of a lead that had lost commits. */
  readonly diverged: number;
  /** The first few seeds with problems, after which the simulation stops. */
  readonly failures: readonly SeedResult[];
  /** The last seed's trace. */
  readonly trace: readonly string[];
}

export const SOUND: Rig = { ...MEMORY, port: (port) => port };

const MOST_FAILURES = 3;

/** Each table's rows, and the dead letters, as sorted text. */
function multisets({ tables, deadLetters }: Output, ignore: readonly string[]): Map<string, string[]> {
  const text = (row: object) =>
    JSON.stringify(row, (name, value) =>
      ignore.includes(name) ? undefined : typeof value === "bigint" ? `${value}` : value,
    );
  // The payload of a row that no record stands for is the row, which may hold ignored fields.
  const letters = deadLetters.map(({ step, origin, reason }) => ({ step, origin, reason }));
  return new Map(
    [...Object.entries(tables), ["the dead letters", letters] as const].map(([name, rows]) => [
      name,
      rows.map(text).sort(),
    ]),
  );
}

function compare(expected: Map<string, string[]>, actual: Map<string, string[]>, partial: boolean): string[] {
  return [...expected].flatMap(([name, rows]) => {
    const counts = new Map<string, number>();
    for (const row of rows) counts.set(row, (counts.get(row) ?? 0) - 1);
    tally(actual.get(name) ?? [], counts);
    const wrong = [...counts].filter(([, count]) => count > 0 || (count < 0 && !partial));
    return wrong
      .slice(0, 3)
      .map(([row, count]) => `${count < 0 ? "Lost from" : "Doubled or wrong in"} ${name}: ${row}`);
  });
}

/** A plan holds no state, so all seeds can share it. */
function plannedOnce(pipeline: Pipeline): Pipeline {
  const plans = new Map<string, Plan>();
  return {
    name: pipeline.name,
    plan(params, { workers, optimize }) {
      const key = `${workers} ${optimize}`;
      if (!plans.has(key)) plans.set(key, pipeline.plan(params, { workers, optimize }));
      return plans.get(key) as Plan;
    },
  };
}

/** `simulate`, with the parts around the engine given. */
export async function simulateWith(
  rig: Rig,
  pipeline: Pipeline,
  options: SimulationOptions,
): Promise<SimulationReport> {
  const { seed: first = 1, seeds = 100, ignore = [], check } = options;
  checkLimits("simulate", { seeds });
  if (!Number.isInteger(first)) throw badOption("simulate: seed must be a whole number.");
  // Loading a module takes real time, which a trial must never wait for.
  await loadPacking();
  const expected = multisets(await runInMemory(pipeline, options), ignore);
  const planned = plannedOnce(pipeline);
  const faults: Partial<Record<SimulatedFault, number>> = {};
  const failures: SeedResult[] = [];
  const report = { seeds: 0, faults, diverged: 0, failures, trace: [] as readonly string[] };
  for (let seed = first; seed < first + seeds && failures.length < MOST_FAILURES; seed++) {
    const trial = new Trial(planned, options, seed, rig);
    await trial.run();
    const { output } = trial.stage;
    const problems = [...trial.watch.problems, ...compare(expected, multisets(output, ignore), trial.diverged)];
    try {
      if (!trial.diverged) check?.(output);
    } catch (error) {
      problems.push(messageOf(error));
    }
    for (const fault of trial.faults) faults[fault] = (faults[fault] ?? 0) + 1;
    report.seeds++;
    report.diverged += Number(trial.diverged);
    report.trace = trial.world.trace;
    if (problems.length > 0) failures.push({ seed, problems, trace: report.trace });
    await new Promise(setImmediate);
  }
  return report;
}

/**
 * Runs the real engine and the pipeline's own steps in virtual time, over connectors in memory. Each seed draws
 * an order of events and some faults, and its output must equal that of an undisturbed run. A step must not
 * wait for real time or I/O.
 *
 * ```ts
 * const { failures } = await simulate(sales, { input: orders, seeds: 500 });
 * expect(failures).toEqual([]);
 * ```
 */
export function simulate(pipeline: Pipeline, options: SimulationOptions): Promise<SimulationReport> {
  return simulateWith(SOUND, pipeline, options);
}
