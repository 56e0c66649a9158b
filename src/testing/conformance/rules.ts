import { inspect, isDeepStrictEqual } from "node:util";
import { checkLimits } from "../../clients/calls.ts";
import { badOption, messageOf, OnceflowError } from "../../data/errors.ts";
import { tally } from "../../data/tally.ts";
import { abortable, systemClock } from "../../runtime/clock.ts";

export interface Rule<Trial> {
  readonly name: string;
  /** What must hold, as a sentence. */
  readonly says: string;
  check(trial: Trial): Promise<void>;
}

export interface SuiteOptions {
  /** Tries only the rules of these names. */
  readonly only?: readonly string[];
  /** Leaves out the rules of these names, and lists them in the report. */
  readonly skip?: readonly string[];
  /** How many rules are tried at once, each in a place of its own. Default: 4. */
  readonly concurrency?: number;
  /** How long one rule may take, in milliseconds. Default: 30,000. */
  readonly timeout?: number;
}

export interface Breach {
  readonly rule: string;
  readonly says: string;
  /** What was tried, and what was seen. */
  readonly found: string;
  readonly cause: unknown;
}

export interface ConformanceReport {
  readonly passed: readonly string[];
  readonly skipped: readonly string[];
  readonly broken: readonly Breach[];
}

/** Says which rules a connector broke. */
export class ConformanceError extends Error {
  override readonly name = "ConformanceError";
  readonly report: ConformanceReport;

  constructor(report: ConformanceReport) {
    const breaches = report.broken.map(({ rule, says, found }) => `Broke the rule "${rule}": ${says}\n  ${found}`);
    super(breaches.join("\n"), { cause: report.broken[0].cause });
    this.report = report;
  }
}

/** How long the engine waits for a session to close, in milliseconds. */
export const CLOSE_PATIENCE = 3000;

/** One rule's try. */
export class Course {
  /** What is being tried, for the report. */
  doing = "At the start";
  readonly #controller = new AbortController();
  readonly #releases: (() => unknown)[] = [];
  #over = false;

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** Releases run last to first when the rule is over, or at once if it is over already. */
  defer(release: () => unknown): void {
    if (this.#over)
      void Promise.resolve()
        .then(release)
        .catch(() => undefined);
    else this.#releases.push(release);
  }

  async run(timeout: number, work: () => Promise<void>): Promise<void> {
    const late = new Error(`There was no answer within the rule's ${timeout} ms.`);
    const cancel = systemClock.after(timeout, () => this.#controller.abort(late));
    try {
      await abortable(this.signal, work());
    } finally {
      cancel();
      this.#over = true;
      this.#controller.abort(givenUp());
      for (const release of this.#releases.reverse()) await release();
    }
  }
}

export function givenUp(): OnceflowError {
  return new OnceflowError("passing", "GIVEN_UP", "The connection was given up.");
}

function isPassing(error: unknown): boolean {
  return error instanceof OnceflowError && error.kind === "passing";
}

/** Whether the work went through. It may fail only with a passing error. */
export function succeeds(work: Promise<unknown>): Promise<boolean> {
  return work.then(
    () => true,
    (error) => {
      demand(isPassing(error), `It threw an error that is not of the kind "passing": ${messageOf(error)}`);
      return false;
    },
  );
}

export function show(value: unknown): string {
  return inspect(value, { depth: 6, breakLength: Infinity, compact: true, maxArrayLength: 24, maxStringLength: 80 });
}

export function demand(holds: unknown, otherwise: string): asserts holds {
  if (!holds) throw new Error(otherwise);
}

export function demandEqual(what: string, found: unknown, expected: unknown): void {
  if (!isDeepStrictEqual(found, expected))
    throw new Error(`${what}: expected ${show(expected)}, found ${show(found)}.`);
}

/** Compares two lists in any order, and says what is missing and what is too much. */
export function demandSame(what: string, found: readonly string[], expected: readonly string[]): void {
  const surplus = tally(found);
  for (const item of expected) surplus.set(item, (surplus.get(item) ?? 0) - 1);
  const known = new Set(expected);
  const faults = Object.entries({
    missing: [...surplus].filter(([, count]) => count < 0),
    doubled: [...surplus].filter(([item, count]) => count > 0 && known.has(item)),
    "that should not be there": [...surplus].filter(([item]) => !known.has(item)),
  }).flatMap(([fault, items]) => (items.length > 0 ? `${items.length} ${fault}, such as ${items[0][0]}` : []));
  demand(faults.length === 0, `${what}: ${faults.join("; ")}.`);
}

/** `known` names all the suite's rules, of which some may not apply to this connector. */
export async function tryRules(
  rules: readonly Rule<Course>[],
  known: readonly { readonly name: string }[],
  { only, skip = [], concurrency = 4, timeout = 30_000 }: SuiteOptions,
): Promise<ConformanceReport> {
  checkLimits("The suite", { concurrency, timeout });
  const names = new Set(known.map(({ name }) => name));
  const unknown = [...(only ?? []), ...skip].find((name) => !names.has(name));
  if (unknown !== undefined) throw badOption(`There is no rule "${unknown}". The rules are ${[...names].join(", ")}.`);
  const chosen = rules.filter(({ name }) => (!only || only.includes(name)) && !skip.includes(name));
  if (chosen.length === 0) throw badOption("None of the chosen rules applies to this connector.");
  const breaches = new Map<Rule<Course>, Breach>();
  const queue = chosen.values();
  const work = async () => {
    for (const rule of queue) {
      const course = new Course();
      await course
        .run(timeout, () => rule.check(course))
        .catch((cause) => {
          const found = `${course.doing}: ${messageOf(cause)}`;
          breaches.set(rule, { rule: rule.name, says: rule.says, found, cause });
        });
    }
  };
  await Promise.all(Array.from({ length: concurrency }, work));
  const report = {
    passed: chosen.filter((rule) => !breaches.has(rule)).map(({ name }) => name),
    skipped: rules.filter((rule) => !chosen.includes(rule)).map(({ name }) => name),
    broken: chosen.flatMap((rule) => breaches.get(rule) ?? []),
  };
  if (report.broken.length > 0) throw new ConformanceError(report);
  return report;
}

/** Calls again after a passing error, as the engine would. */
export async function persist<T>(course: Course, work: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await work();
    } catch (error) {
      if (!isPassing(error) || tries === 8 || course.signal.aborted) throw error;
      await new Promise<void>((resolve) => systemClock.after(10 * 2 ** tries, resolve));
    }
  }
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const list: T[] = [];
  for await (const item of items) list.push(item);
  return list;
}
