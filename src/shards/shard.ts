import { join } from "node:path";
import { OnceflowError } from "../data/errors.ts";
import type { Pipeline } from "../plan/plan.ts";
import { type Environment, system } from "../runtime/environment.ts";
import type { Outcome, RunEvent } from "../runtime/events.ts";
import type { Program, ProgramOptions, RunOptions } from "../runtime/options.ts";
import { ownModule } from "../runtime/own-code.ts";
import { moduleOf } from "../runtime/program.ts";
import { runIn } from "../runtime/run.ts";
import { settle } from "../runtime/settings.ts";
import type { SinkContext } from "../sinks/sink.ts";
import type { SourceEvent, SourceSession } from "../sources/source.ts";
import { PEERS, type Wiring } from "./plan.ts";
import { sharded } from "./program.ts";
import type { Site } from "./site.ts";
import type { Ends } from "./view.ts";

/** What a process gives each of its shards. */
export interface Surroundings {
  readonly site: Site;
  /** The site's pipeline, or one that stands in for it. */
  readonly pipeline: Pipeline;
  readonly shards: NonNullable<SinkContext["shards"]>;
  /** How many shards the process runs, for their state budgets. */
  readonly sharers?: Environment["sharers"];
  /** Where the inputs end, if they do. */
  readonly goal?: Ends;
  /** What a shard is told of the others. It never ends, since they may still send it rows. */
  hear?(shard: number, signal: AbortSignal): AsyncIterable<SourceEvent>;
}

function wiringOf({ site, shards, goal, hear }: Surroundings, shard: number): Wiring {
  return {
    source: (source) => ({
      ...source,
      connect(context) {
        const share = { index: shard, count: site.count, ends: goal?.[source.id] };
        return source.connect({ ...context, share, until: source.internal ? "follow" : context.until });
      },
    }),
    sink: (sink) => ({ ...sink, connect: (context) => sink.connect({ ...context, shard, shards }) }),
    peers: (signal): SourceSession => ({
      finite: false,
      inspect: async () => ({ conflicts: [], positions: {}, lag: { unit: "records", partitions: {} } }),
      read: () => hear?.(shard, signal) as AsyncIterable<SourceEvent>,
      progress: () => ({ unit: "records", done: 0, left: 0 }),
      close: async () => {},
    }),
  };
}

/** The program and options by which a run or a command is one of this shard. */
export function asShard<Options extends ProgramOptions>(
  surroundings: Surroundings,
  shard: number,
  options: Options,
): [Program, Options] {
  const { name, layout, program } = surroundings.site;
  if (!layout) return [program, options];
  const wiring = wiringOf(surroundings, shard);
  const params = { seat: { pipeline: name, layout, shard }, params: options.params };
  const state = join(settle({ state: options.state }).state, `shard-${shard}`);
  const ledger = options.ledger && { sink: wiring.sink(options.ledger.sink) };
  return [sharded(surroundings.pipeline, wiring) as Pipeline, { ...options, name, params, state, ledger }];
}

function workerProgram({ program }: Site): URL | undefined {
  const module = moduleOf(program);
  const url = ownModule("shards/worker-program");
  if (module !== undefined) url.searchParams.set("module", module);
  return module === undefined ? undefined : url;
}

/** One shard while this process has it: an ordinary run, which claims the shard's row of the ledger. */
export class ShardRun {
  readonly outcome: Promise<Outcome>;
  /** It has begun to read. */
  started = false;
  /** It has been given all of its inputs that there is. */
  caughtUp = false;
  readonly #stop = new AbortController();
  #failWorkers: ((error: OnceflowError) => void) | undefined;

  constructor(surroundings: Surroundings, shard: number, options: RunOptions) {
    const { site } = surroundings;
    const workers = site.layout && workerProgram(site);
    const environment: Environment = {
      ...system,
      localLead: undefined,
      sharers: surroundings.sharers,
      spawn: (program, count, died) => {
        this.#failWorkers = died;
        return system.spawn(workers ?? program, count, died);
      },
    };
    const onEvent = (event: RunEvent) => {
      const shown = this.#seen(event, surroundings);
      options.onEvent?.({ ...shown, shard });
    };
    // The process has reached its servers, so a shard that is dealt in an outage waits as the others do.
    const own = { ...options, connectTimeout: Infinity, signal: this.#stop.signal, onEvent };
    this.outcome = runIn(environment, ...asShard(surroundings, shard, own));
  }

  get stopping(): boolean {
    return this.#stop.signal.aborted;
  }

  /** Takes a last checkpoint, unless that takes more than `patience` milliseconds. */
  async stop(patience: number): Promise<void> {
    this.#stop.abort();
    const error = new OnceflowError("passing", "SHARD_GIVEN_UP", "The shard was given up with no last checkpoint.");
    const timer = setTimeout(() => this.#failWorkers?.(error), patience);
    await this.outcome;
    clearTimeout(timer);
  }

  /** Progress speaks of the inputs alone. */
  #seen(event: RunEvent, { site, goal }: Surroundings): RunEvent {
    this.started ||= event.kind === "started";
    if (event.kind !== "progress" || !site.layout) return event;
    const hidden = [PEERS, ...site.shuffles.map(({ id }) => id)];
    const sources = Object.entries(event.sources).filter(([id]) => !hidden.includes(id));
    this.caughtUp = sources.every(([, { left }]) => left === 0);
    return { ...event, finite: !!goal, sources: Object.fromEntries(sources) };
  }
}
