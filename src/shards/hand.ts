import { queue } from "../data/queue.ts";
import { commonest } from "../data/tally.ts";
import type { Pipeline } from "../plan/plan.ts";
import type { Ending, Outcome } from "../runtime/events.ts";
import type { RunOptions } from "../runtime/options.ts";
import { NOTHING } from "../runtime/run-state.ts";
import type { Totals } from "../sinks/ledger.ts";
import type { SourceEvent } from "../sources/source.ts";
import { ShardRun, type Surroundings } from "./shard.ts";
import type { Site } from "./site.ts";
import { type Ends, heardBy } from "./view.ts";
import type { Watch } from "./watch.ts";

export const CONNECTIONS = 4;

export function plus(a: Totals, b: Totals): Totals {
  return { records: a.records + b.records, rows: a.rows + b.rows, deadLetters: a.deadLetters + b.deadLetters };
}

/** To prepare may take a connection, so shards that start together do it one after another. */
function preparedInTurn(pipeline: Pipeline): Pipeline {
  const { prepare } = pipeline;
  if (!prepare) return pipeline;
  const inTurn = queue();
  return {
    ...pipeline,
    prepare: (params, found, signal) =>
      inTurn(() => {
        signal.throwIfAborted();
        return prepare(params, found, signal);
      }),
  };
}

export interface HandOptions {
  readonly site: Site;
  readonly watch: Watch;
  readonly goal: Ends | undefined;
  readonly run: RunOptions;
  /** A shard has been taken up, or its run has ended. */
  changed(): void;
  /** A shard has come to an end that is the whole process's. */
  ended(ending: Ending): void;
}

/** The shards that a process runs. */
export class Hand {
  readonly #options: HandOptions;
  readonly #surroundings: Surroundings;
  readonly #runs = new Map<number, ShardRun>();
  readonly #sharers = new Int32Array(new SharedArrayBuffer(4));
  #committed = NOTHING;
  #reasons: Outcome["reasons"] = [];

  constructor(options: HandOptions) {
    const { site, goal, run } = options;
    this.#options = options;
    this.#surroundings = {
      site,
      goal,
      pipeline: preparedInTurn(site.pipeline),
      shards: { connections: run.connections ?? CONNECTIONS },
      sharers: this.#sharers,
      hear: (shard, signal) => this.#hear(shard, signal),
    };
  }

  /** Also those that are taking their last checkpoint. */
  get held(): number[] {
    return [...this.#runs.keys()].sort((a, b) => a - b);
  }

  /** Each shard that it holds is reading. */
  get settled(): boolean {
    return [...this.#runs.values()].every(({ started, stopping }) => started && !stopping);
  }

  /** Of the runs that have ended. */
  get summary(): Pick<Outcome, "pipeline" | "committed" | "reasons"> {
    return { pipeline: this.#options.site.name, committed: this.#committed, reasons: this.#reasons };
  }

  /** Starts those of these shards that it does not run. */
  take(shards: readonly number[]): void {
    const { site, run, changed, ended } = this.#options;
    for (const shard of shards.filter((one) => !this.#runs.has(one))) {
      const workers = run.workers ?? (site.layout && 1);
      const running = new ShardRun(this.#surroundings, shard, { ...run, workers });
      this.#runs.set(shard, running);
      this.#sharers[0] = this.#runs.size;
      changed();
      void running.outcome.then((outcome) => {
        this.#runs.delete(shard);
        this.#sharers[0] = this.#runs.size;
        this.#count(outcome);
        // A process that woke late may have claimed it. If it is still dealt to this one, it is taken again.
        if (outcome.kind !== "stopped" && outcome.kind !== "replaced") ended(outcome);
        changed();
      });
    }
  }

  /** Stops all other shards, and gives each `patience` milliseconds for a last checkpoint. */
  async keep(shards: readonly number[], patience: number): Promise<void> {
    await Promise.all([...this.#runs].map(([shard, running]) => shards.includes(shard) || running.stop(patience)));
  }

  async *#hear(shard: number, signal: AbortSignal): AsyncIterable<SourceEvent> {
    const { site, watch, goal } = this.#options;
    for (let first = true; ; first = false) {
      const heard = heardBy(await watch.next(signal), shard, site.clocks);
      // Other shards' windows wait for one that was down. And once the input has ended, so does the run's end.
      const hurry = first || (!!goal && this.#runs.get(shard)?.caughtUp);
      if (hurry || Object.keys(heard).length > 0) yield { kind: "backlog", partitions: {}, heard, hurry };
    }
  }

  #count({ committed, reasons }: Outcome): void {
    const counts = new Map<string, number>();
    for (const { reason, count } of [...this.#reasons, ...reasons])
      counts.set(reason, (counts.get(reason) ?? 0) + count);
    this.#reasons = commonest(counts);
    this.#committed = plus(this.#committed, committed);
  }
}
