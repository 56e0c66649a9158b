import { messageOf } from "../../data/errors.ts";
import { listed } from "../../plan/fields.ts";
import type { Chart } from "./chart.ts";
import { badBreakpoint, type Condition, rowTest } from "./condition.ts";
import type { Breakpoint, FromObserver, Orders, Passage, Stop, ToObserver } from "./orders.ts";

/** The way to one worker. */
export interface Line {
  readonly flag: Int32Array;
  post(message: ToObserver): void;
}

type Report = Extract<FromObserver, { kind: "stopped" }>;

/** Checks a breakpoint against a plan. One on a source is on the first step that takes its rows. */
function placed({ steps, edges }: Chart, breakpoint: Breakpoint): Breakpoint {
  const named = steps.findIndex(({ id }) => id === breakpoint.step);
  if (named < 0) {
    const ids = listed(steps.map(({ id }) => id));
    throw badBreakpoint(`There is no step ${JSON.stringify(breakpoint.step)}. The steps are: ${ids}.`);
  }
  const step = steps[steps[named].kind === "source" ? (edges.find(({ from }) => from === named)?.to ?? named) : named];
  if (breakpoint.when) rowTest(step.input, breakpoint.when);
  return { ...breakpoint, step: step.id };
}

/**
 * Stops a run before any row. Give it to `run` as `debug`. It can be paused, and given breakpoints, before the run
 * starts, and it keeps both through recoveries.
 */
export class Debugger {
  /** Each worker's answer to the halt, once it has come. */
  readonly #lines = new Map<Line, Report | undefined>();
  readonly #listeners = new Set<() => void>();
  #breakpoints: Breakpoint[] = [];
  #chart: Chart | undefined;
  #ids = 0;
  /** The ids of the breakpoints that were set before the run began, until a plan has been found to suit them. */
  readonly #early = new Set<number>();
  #round = 1;
  #halted = false;
  /** The worker whose row is shown and stepped. */
  #focus: Line | undefined;
  /** The step that a row is being stepped through. */
  #stepping: string | undefined;
  #passage: Passage | undefined;
  #runs = 0;
  #ended = false;

  /** `pausing` lasts until every worker has finished the row that it had begun. */
  get state(): "running" | "pausing" | "paused" | "ended" {
    if (this.#ended) return "ended";
    if (!this.#halted) return "running";
    return [...this.#lines.values()].every((report) => report) ? "paused" : "pausing";
  }

  /** The rows that are held, one a worker at most. The first is the one that `step` lets through. */
  get stops(): Stop[] {
    const lines = new Set([...(this.#focus ? [this.#focus] : []), ...this.#lines.keys()]);
    return [...lines].flatMap((line) => this.#lines.get(line)?.stop ?? []);
  }

  /** What became of the row that was last stepped over. */
  get passage(): Passage | undefined {
    return this.#passage;
  }

  /** The steps that can have breakpoints. Empty until the run has a plan. */
  get steps(): Chart["steps"] {
    return this.#chart?.steps ?? [];
  }

  get breakpoints(): readonly Breakpoint[] {
    return this.#breakpoints;
  }

  /** Stops every worker before its next row, and gives that row. With none in sight, it holds the first that comes. */
  async pause(): Promise<Stop | undefined> {
    this.#halt();
    await this.#until(() => this.state !== "pausing");
    return this.stops[0];
  }

  resume(): void {
    this.#stepping = this.#passage = undefined;
    this.#go((report) => report?.stop?.breakpoint !== undefined);
  }

  /** Lets the held row through its step, and stops before that step's next row. With none held, it stops at the next. */
  step(): Promise<Stop | undefined> {
    const [stop] = this.stops;
    if (this.#focus && stop && this.#lines.get(this.#focus)?.stop) {
      this.#stepping = stop.step;
      this.#passage = undefined;
      this.#lines.set(this.#focus, undefined);
      this.#focus.post({ kind: "step", orders: this.#orders });
      this.#changed();
    } else if (this.#stepping === undefined) this.#halt();
    return this.stopped();
  }

  /** Waits until a row is held, and gives it. Undefined if the run ends first. */
  async stopped(): Promise<Stop | undefined> {
    await this.#until(() => this.#ended || (this.state === "paused" && this.stops.length > 0));
    return this.stops[0];
  }

  /**
   * Stops before `step` takes a row that meets the condition or, with none, any row. Throws a usage error if the plan
   * has no such step or field. If the run has not begun, that error ends it once it has a plan. A breakpoint that a
   * later plan does not suit is removed, with a notice.
   */
  breakAt(step: string, when?: Condition): Breakpoint {
    const condition = when && { field: when.field, comparison: when.comparison, value: when.value };
    const asked = { id: this.#ids + 1, step, when: condition };
    const breakpoint = this.#chart ? placed(this.#chart, asked) : asked;
    this.#ids++;
    if (this.#runs === 0) this.#early.add(breakpoint.id);
    this.#setBreakpoints([...this.#breakpoints, breakpoint]);
    return breakpoint;
  }

  /** Removes the breakpoint with this id, or all. */
  clear(id?: number): void {
    this.#setBreakpoints(this.#breakpoints.filter((breakpoint) => id !== undefined && breakpoint.id !== id));
  }

  /** Calls back after each change. Gives a function that ends this. */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** For the engine's use only. */
  readonly engine = {
    during: async <T>(run: () => Promise<T>): Promise<T> => {
      this.#runs++;
      this.#ended = false;
      try {
        return await run();
      } finally {
        this.#ended = --this.#runs === 0;
        this.#changed();
      }
    },
    attach: (chart: Chart, lines: readonly Line[], removed: (message: string) => void): (() => void) => {
      this.#breakpoints = this.#breakpoints.flatMap((breakpoint) => {
        try {
          return placed(chart, breakpoint);
        } catch (error) {
          if (this.#early.has(breakpoint.id)) throw error;
          removed(`Breakpoint ${breakpoint.id} is removed. ${messageOf(error)}`);
          return [];
        }
      });
      this.#early.clear();
      this.#chart = chart;
      for (const line of lines) {
        this.#lines.set(line, undefined);
        line.post({ kind: "go", orders: this.#orders, pass: false });
        if (this.#halted) this.#raise(line);
      }
      this.#changed();
      return () => {
        for (const line of lines) this.#lines.delete(line);
        if (this.#focus && lines.includes(this.#focus)) this.#focus = this.#stepping = undefined;
        this.#changed();
      };
    },
    heard: (line: Line, report: Report): void => {
      if (report.round !== this.#round || !this.#lines.has(line)) return;
      this.#passage = report.passage ?? this.#passage;
      if (report.passage && !report.stop) {
        // The batch has run out, so everything must move for the step to get its next row.
        this.#go(() => false);
        return;
      }
      this.#lines.set(line, report);
      if (report.stop) this.#focus ??= line;
      if (line === this.#focus) this.#stepping = undefined;
      this.#halt();
    },
  };

  get #orders(): Orders {
    return { round: this.#round, breakpoints: this.#breakpoints, next: this.#stepping };
  }

  #setBreakpoints(breakpoints: Breakpoint[]): void {
    this.#breakpoints = breakpoints;
    if (this.#halted) {
      this.#changed();
      return;
    }
    // The flag makes a worker that is deep in a batch come up for its new orders.
    for (const { flag } of this.#lines.keys()) Atomics.store(flag, 0, this.#round);
    this.#go(() => false);
  }

  #halt(): void {
    if (!this.#halted) for (const line of this.#lines.keys()) this.#raise(line);
    this.#halted = true;
    this.#changed();
  }

  #raise(line: Line): void {
    Atomics.store(line.flag, 0, this.#round);
    line.post({ kind: "halt" });
  }

  #go(passes: (report: Report | undefined) => boolean): void {
    this.#round++;
    this.#halted = false;
    this.#focus = undefined;
    for (const [line, report] of this.#lines) {
      line.post({ kind: "go", orders: this.#orders, pass: passes(report) });
      this.#lines.set(line, undefined);
    }
    this.#changed();
  }

  #changed(): void {
    for (const listener of [...this.#listeners]) listener();
  }

  #until(holds: () => boolean): Promise<void> {
    return new Promise((resolve) => {
      if (holds()) return resolve();
      const end = this.onChange(() => {
        if (!holds()) return;
        end();
        resolve();
      });
    });
  }
}
