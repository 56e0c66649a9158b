import type { RunEvent, StepFlow } from "../runtime/events.ts";
import type { Chart } from "../runtime/probes/chart.ts";
import type { Totals } from "../sinks/ledger.ts";
import type { Blocker } from "../sinks/sink.ts";
import type { SourceProgress } from "../sources/source.ts";

export type Flow = Extract<RunEvent, { kind: "flow" }>;

export interface StepTotals {
  taken: number;
  given: number;
  refused: number;
  /** In milliseconds. */
  busy: number;
  last: StepFlow;
}

/** How one shard stands, and what it has done in this process. Times are in milliseconds since 1970. */
export class Standing {
  /** `left`: it has been dealt to another process, or its run has ended. */
  phase: "starting" | "reading" | "recovering" | "left" = "starting";
  chart: Chart = { steps: [], edges: [] };
  workers = 1;
  /** The newest, unless the attempt that it spoke of is over. */
  flow: Flow | undefined;
  readonly steps = new Map<string, StepTotals>();
  sources: Readonly<Record<string, SourceProgress>> = {};
  /** By source, when retention may first delete an unread record. They hold through an outage, and so count down. */
  deadlines: Readonly<Record<string, number>> = {};
  blockers: readonly Blocker[] = [];
  /** Until a barrier has gone through after it. */
  error: { readonly code: string; readonly message: string; readonly since: number } | undefined;
  /** By the error's code. */
  readonly recoveries = new Map<string, number>();
  readonly committed: { -readonly [Name in keyof Totals]: number } = { records: 0, rows: 0, deadLetters: 0 };
  checkpoints = 0;
  epoch = 0;
  decidedAt: number | undefined;
  /** When the barrier was dealt, or the error came, after which none has gone through. An idle run has barriers too. */
  stalledSince: number | undefined;
  /** The run's totals at its last checkpoint. */
  #run: Totals | undefined;

  event(event: RunEvent, now: number): void {
    switch (event.kind) {
      case "started":
        this.phase = "reading";
        this.epoch = event.from?.epoch ?? 0;
        break;
      case "chart":
        this.chart = event.chart;
        this.workers = event.workers;
        this.flow = undefined;
        this.decidedAt = event.decidedAt ?? this.decidedAt;
        break;
      case "flow":
        this.flow = event;
        for (const step of event.steps) this.#add(step);
        break;
      case "progress":
        this.sources = event.sources;
        break;
      case "phase":
        if (event.phase === "barrier" && event.edge === "before") this.stalledSince ??= now;
        break;
      case "checkpoint":
        this.checkpoints++;
        this.epoch = event.checkpoint.epoch;
        this.decidedAt = now;
        // A COMMIT whose answer was lost has no event, and shows only in the run's totals. Those start over with a shard.
        for (const name of ["records", "rows", "deadLetters"] as const)
          this.committed[name] += Math.max(event.added[name], event.run[name] - (this.#run?.[name] ?? 0));
        this.#run = event.run;
        break;
      case "through":
        this.error = this.stalledSince = undefined;
        this.blockers = [];
        break;
      case "recovering": {
        const { code, message } = event.error;
        this.#interrupt("recovering");
        this.stalledSince ??= now;
        this.error = { code, message, since: this.error?.since ?? now };
        this.recoveries.set(code, (this.recoveries.get(code) ?? 0) + 1);
        break;
      }
      case "retention":
        this.deadlines = event.deadlines;
        break;
      case "blocked":
        this.blockers = event.blockers;
    }
  }

  leave(): void {
    this.#interrupt("left");
    this.error = this.stalledSince = this.#run = undefined;
  }

  #interrupt(phase: "recovering" | "left"): void {
    this.phase = phase;
    this.flow = undefined;
    this.blockers = [];
  }

  #add(last: StepFlow): void {
    const totals = this.steps.get(last.id) ?? { taken: 0, given: 0, refused: 0, busy: 0, last };
    this.steps.set(last.id, totals);
    totals.taken += last.taken;
    totals.given += last.given.reduce((sum, rows) => sum + rows, 0);
    totals.refused += last.refused;
    totals.busy += last.busy;
    totals.last = last;
  }
}
