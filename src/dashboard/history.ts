import type { RunEvent } from "../runtime/events.ts";
import type { Monitor } from "../telemetry/monitor.ts";
import type { Flow } from "../telemetry/standing.ts";
import type { CheckpointView, Moment } from "./page/view.ts";

/** In milliseconds. */
const RATE_WINDOW = 3000;
const MOMENT_EVERY = 1000;
const MOMENTS_KEPT = 300;
const CHECKPOINTS_KEPT = 60;

export interface Reading {
  readonly at: number;
  readonly shard: number;
  readonly flow: Flow;
  readonly lag: number;
}

/** The sources' lag in one unit: records, if any is a topic. */
export function lagOf(monitor: Monitor): { lag: number; lagUnit: "records" | "bytes" } {
  const sources = monitor.held.flatMap((standing) => Object.values(standing.sources));
  const lagUnit = sources.every(({ unit }) => unit === "bytes") ? "bytes" : "records";
  return { lag: sources.reduce((sum, { unit, left }) => sum + (unit === lagUnit ? left : 0), 0), lagUnit };
}

/** The recent past of a run, which a page that opens later shows too. */
export class History {
  readonly moments: Moment[] = [];
  readonly checkpoints: CheckpointView[] = [];
  readonly #monitor: Monitor;
  readonly #samples = new Map<string, readonly string[]>();
  #readings: Reading[] = [];
  readonly #timer = setInterval(() => this.#note(), MOMENT_EVERY).unref();

  constructor(monitor: Monitor) {
    this.#monitor = monitor;
    monitor.onEpisode(({ kind, failed, epoch, phases }) => {
      if (kind !== "checkpoint" || failed) return;
      const shown = phases.filter(({ phase }) => phase !== "stage" && phase !== "acknowledge");
      const times = Object.fromEntries(shown.map(({ phase, spent }) => [phase, Math.round(spent * 10) / 10]));
      if (this.checkpoints.push({ at: Date.now(), epoch, phases: times }) > CHECKPOINTS_KEPT) this.checkpoints.shift();
    });
  }

  event(event: RunEvent): void {
    const { shard = 0 } = event;
    if (event.kind === "sample") this.#samples.set(`${event.output} ${event.step}`, event.rows);
    else if (event.kind === "chart") this.#readings = this.#readings.filter((reading) => reading.shard !== shard);
    else if (event.kind === "flow")
      this.#readings = [...this.recent, { at: performance.now(), shard, flow: event, lag: lagOf(this.#monitor).lag }];
  }

  get recent(): Reading[] {
    return this.#readings.filter(({ at }) => at > performance.now() - RATE_WINDOW);
  }

  /** How much of something there is a second, over all shards. */
  rate(of: (flow: Flow) => number): number {
    const shards = new Map<number, { sum: number; span: number }>();
    for (const { shard, flow } of this.recent) {
      const { sum, span } = shards.get(shard) ?? { sum: 0, span: 0 };
      shards.set(shard, { sum: sum + of(flow), span: span + flow.span });
    }
    return [...shards.values()].reduce((total, { sum, span }) => total + (span > 0 ? (1000 * sum) / span : 0), 0);
  }

  get recordRate(): number {
    // Not the chart's sources, among which are the shuffles between shards.
    const sources = new Set(this.#monitor.held.flatMap((standing) => Object.keys(standing.sources)));
    return this.rate(({ steps }) => steps.reduce((sum, { id, taken }) => sum + (sources.has(id) ? taken : 0), 0));
  }

  rows(step: string, output: number): readonly string[] {
    return this.#samples.get(`${output} ${step}`) ?? [];
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #note(): void {
    const moment = { at: Date.now(), rate: Math.round(this.recordRate), lag: lagOf(this.#monitor).lag };
    if (this.moments.push(moment) > MOMENTS_KEPT) this.moments.shift();
  }
}
