import type { Draft } from "../../checkpoint/draft.ts";
import { tally } from "../../data/tally.ts";
import type { Attempt } from "../attempt.ts";
import type { StepFlow } from "../events.ts";
import type { Settings } from "../settings.ts";
import type { Started } from "../start.ts";
import { type Chart, chartOf } from "./chart.ts";
import type { Line } from "./debugger.ts";
import { type Gauges, gaugesFor, NUDGE } from "./gauges.ts";
import { lookOut } from "./lookout.ts";
import type { Orders } from "./orders.ts";

/** Orders that no flag can outrank. */
const FREE: Orders = { round: 2 ** 31 - 1, breakpoints: [] };

/** The main thread's side of one observed attempt: it reads the workers' gauges, and connects them to the debugger. */
export class Watch {
  readonly #attempt: Attempt;
  readonly #chart: Chart;
  readonly #gauges: readonly Gauges[];
  /** By worker, the call that it was last seen in, and since when. */
  readonly #calls: { count: number; since: number }[];
  readonly #totals = new Map<string, number>();
  #refused = new Map<string, number>();
  #readAt: number;
  #committing: Draft | undefined;

  constructor(attempt: Attempt, started: Started, { debug, signal, pauseCheckEvery }: Settings) {
    const { plan, pool, committer } = started;
    const chart = chartOf(plan);
    this.#attempt = attempt;
    this.#chart = chart;
    this.#readAt = attempt.clock.elapsed();
    this.#gauges = pool.handles.map(() => gaugesFor(chart));
    this.#calls = pool.handles.map(() => ({ count: 0, since: 0 }));
    const decidedAt = committer.entry.checkpoint && committer.entry.decidedAt;
    attempt.emit({ kind: "chart", pipeline: plan.name, workers: pool.handles.length, chart, decidedAt });
    lookOut(attempt, started, () => this.#committing?.checkpoint.epoch);

    const lines = pool.handles.map(
      ({ port }, worker): Line => ({
        flag: this.#gauges[worker].flag,
        post: (order) => port.postMessage({ kind: "order", order }),
      }),
    );
    for (const [worker, { port }] of pool.handles.entries()) {
      const setup = { gauges: this.#gauges[worker], checkEvery: pauseCheckEvery, samples: !!debug, orders: FREE };
      port.postMessage({ kind: "observe", setup });
    }
    pool.onObserved = (worker, message) =>
      message.kind === "sample" ? attempt.emit(message) : debug?.engine.heard(lines[worker], message);
    if (!debug || signal?.aborted) return;
    const detach = debug.engine.attach(chart, lines, (message) => attempt.notice("BAD_BREAKPOINT", message));
    // A run that is told to stop takes a last checkpoint, for which the rows in hand must go on.
    const free = () => {
      detach();
      for (const line of lines) line.post({ kind: "go", orders: FREE, pass: false });
    };
    signal?.addEventListener("abort", free);
    attempt.signal.addEventListener("abort", () => {
      signal?.removeEventListener("abort", free);
      detach();
    });
  }

  committing(draft: Draft): void {
    this.#committing = draft;
  }

  /** A barrier has gone through, with or without a commit. */
  through(): void {
    if (this.#committing) this.#countRefusals(this.#committing);
    this.#committing = undefined;
    this.#attempt.emit({ kind: "through" });
  }

  /** Those of a database are known only once their checkpoint is committed. */
  #countRefusals({ pieces, replays, letters }: Draft): void {
    for (const { refusals } of [...pieces.values(), ...replays.values(), { refusals: letters }]) {
      const steps = refusals.map(({ step }) => step);
      tally(steps, this.#refused);
    }
  }

  /** `intake` is how full the room for turns and for the open checkpoint is. */
  report(intake: { readonly turns: number; readonly checkpoint: number }): void {
    const now = this.#attempt.clock.elapsed();
    const span = now - this.#readAt;
    this.#readAt = now;
    const steps = this.#chart.steps.map((_, index) => this.#flowOf(index, span));
    const fills = this.#chart.edges.map((_, edge) => this.#highest(({ fill }) => fill[edge]));
    this.#refused = new Map();
    this.#attempt.emit({ kind: "flow", span, steps, fills, intake, longestCall: this.#longestCall(now) });
  }

  #flowOf(index: number, span: number): StepFlow {
    const { id, kind, outputs } = this.#chart.steps[index];
    const refused = this.#refused.get(id) ?? 0;
    const given = Array.from({ length: outputs }, (_, output) =>
      this.#added(`given ${index} ${output}`, ({ given }) => given[index][output]),
    );
    const taken = kind === "source" ? given[0] + refused : this.#added(`taken ${index}`, ({ taken }) => taken[index]);
    if (kind === "sink") given.push(Math.max(0, taken - refused));
    // A step that runs in one worker only has no gauge in the others, which stay at minus infinity.
    const marks = this.#gauges.map(({ watermark }) => watermark[index]).filter(Number.isFinite);
    return {
      id,
      taken,
      given,
      refused,
      busy: this.#added(`busy ${index}`, ({ busy }) => busy[index]) + span * this.#sum(({ waiting }) => waiting[index]),
      watermark: marks.length > 0 ? Math.min(...marks) : undefined,
      stateBytes: this.#sum(({ stateBytes }) => stateBytes[index]),
      unwritten: this.#highest(({ unwritten }) => unwritten[index]),
    };
  }

  #longestCall(now: number): number {
    const times = this.#gauges.map(({ calls: [count], flag }, worker) => {
      const seen = this.#calls[worker];
      if (count % 2 === 0 || count !== seen.count) this.#calls[worker] = { count, since: now };
      else Atomics.compareExchange(flag, 0, 0, NUDGE);
      return now - this.#calls[worker].since;
    });
    return Math.max(...times);
  }

  #sum(of: (gauges: Gauges) => number): number {
    return this.#gauges.reduce((sum, gauges) => sum + of(gauges), 0);
  }

  #highest(of: (gauges: Gauges) => number): number {
    return Math.max(...this.#gauges.map(of));
  }

  /** How much a sum has grown since the last report. */
  #added(name: string, of: (gauges: Gauges) => number): number {
    const total = this.#sum(of);
    const added = total - (this.#totals.get(name) ?? 0);
    this.#totals.set(name, total);
    return added;
  }
}
