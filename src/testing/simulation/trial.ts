import type { Pipeline } from "../../plan/plan.ts";
import { decideFollow } from "../../recovery/claim.ts";
import type { Outcome, RunEvent } from "../../runtime/events.ts";
import { runIn } from "../../runtime/run.ts";
import { IN_MEMORY } from "../in-memory.ts";
import { MemoryDisk } from "../memory-disk.ts";
import { type Props, Stage, type StageOptions } from "../stage.ts";
import { STRIKES } from "./faults.ts";
import { Machine, type MachineOptions, type Store } from "./machine.ts";
import { type Mishap, type Network, Process } from "./process.ts";
import { remoteSink, remoteSource } from "./remote.ts";
import { Watch } from "./watch.ts";
import { World } from "./world.ts";

export type SimulatedFault = keyof typeof STRIKES | Mishap;

/** The parts around the engine. A test of the simulation itself puts broken ones in their place. */
export interface Rig extends Props, Pick<MachineOptions, "port"> {}

const MISHAPS: readonly Mishap[] = ["lost request", "lost reply", "late request"];
const STRIKE_NAMES = Object.keys(STRIKES) as (keyof typeof STRIKES)[];
/** How long, in virtual milliseconds, the run may take after the last fault. */
const PATIENCE = 30_000;

interface Copy {
  readonly machine: Machine;
  readonly stop: AbortController;
  ended: boolean;
}

/** One seed's run: copies of the pipeline under faults, and then one more with none. */
export class Trial implements Network {
  readonly world: World;
  readonly stage: Stage;
  readonly watch: Watch;
  readonly faults: SimulatedFault[] = [];
  /** A follower is ahead of a lead that lost commits, and the run rightly stopped. */
  diverged = false;
  readonly #params: unknown;
  readonly #rig: Rig;
  readonly #stores: Store[] = [];
  readonly #diskBackups = [new Map<string, Uint8Array>()];
  readonly #copies: Copy[] = [];
  readonly #faultRate: number;
  #faultsLeft: number;
  #lastFaultAt = 0;

  constructor(pipeline: Pipeline, options: StageOptions, seed: number, rig: Rig) {
    this.world = new World(seed);
    this.stage = new Stage(pipeline, { batchSize: this.world.pick([1, 2, 4, 1000]), ...options }, rig);
    this.watch = new Watch(this.stage);
    this.#params = options.params;
    this.#rig = rig;
    this.#faultRate = this.world.pick([0.02, 0.05, 0.1]);
    this.#faultsLeft = this.world.pick([1, 2, 3, 5]);
  }

  async run(): Promise<void> {
    const deadline = () => this.#lastFaultAt + PATIENCE;
    this.#startCopy();
    let ended = await this.world.run(deadline);
    this.#faultsLeft = 0;
    let last: Outcome | undefined;
    if (ended) {
      this.#startCopy((outcome) => {
        last = outcome;
      });
      ended = await this.world.run(deadline);
    }
    const hung = this.#copies.some((copy) => !copy.ended && !copy.machine.process.dead);
    if (!ended || hung) this.watch.problems.add("Progress did not resume after the faults stopped.");
    else if (last?.kind === "conflict") this.diverged = true;
    else if (last?.kind !== "done") this.watch.problems.add(`The last run ended as ${last?.kind}.`);
  }

  mishap(process: Process, call: string): Mishap | undefined {
    // A commit is where a lost or late call can do harm, so it is hit more often.
    if (!this.#due(call.endsWith("commit") ? 2 : 0.3)) return undefined;
    const mishap = this.world.pick(MISHAPS);
    this.#note(process, mishap, call);
    return mishap;
  }

  served(): void {
    this.watch.look();
  }

  #due(weight: number): boolean {
    return this.#faultsLeft > 0 && this.world.chance(this.#faultRate * weight);
  }

  #note(process: Process, fault: SimulatedFault, where: string): void {
    this.#faultsLeft--;
    this.#lastFaultAt = this.world.now;
    this.faults.push(fault);
    this.world.log(`${process.name} FAULT ${fault} at ${where}`);
  }

  #startCopy(then?: (outcome: Outcome) => void): void {
    const { world } = this;
    const process = new Process(`copy${this.#copies.length}`, world, this);
    const machine = new Machine(process, { port: this.#rig.port, freeStore: () => this.#freeStore() });
    const copy = { machine, stop: new AbortController(), ended: false };
    this.#copies.push(copy);
    const pipeline = this.stage.pipeline({
      source: (source) => remoteSource(process, source),
      sink: (sink) => remoteSink(process, sink),
    });
    void runIn(machine, pipeline, {
      ...IN_MEMORY,
      params: this.#params,
      workers: world.pick([1, 1, 2, 2, 3]),
      optimize: world.chance(0.7),
      checkpointEvery: world.pick([3, 8, 20]),
      checkpointBytes: world.pick([200, 1 << 20]),
      bufferBytes: world.pick([1, 1 << 20]),
      signal: copy.stop.signal,
      onEvent: (event) => process.dead || this.#heard(copy, event),
    }).then((outcome) => {
      if (process.dead) return;
      copy.ended = true;
      this.#judge(process, outcome);
      then?.(outcome);
    });
  }

  #freeStore(): Store {
    const store = this.#stores.find(({ holder }) => !holder || holder.dead) ?? {
      disk: new MemoryDisk(""),
      holder: undefined,
    };
    if (!this.#stores.includes(store)) this.#stores.push(store);
    return store;
  }

  #heard({ machine, stop }: Copy, event: RunEvent): void {
    const { world } = this;
    const { name } = machine.process;
    if (event.kind === "started")
      world.log(`${name} started from ${event.from?.id} with ${event.workers} workers, state ${event.state}`);
    if (event.kind === "recovering") world.log(`${name} recovers from ${event.error.code}`);
    if (event.kind === "checkpoint") {
      world.log(`${name} decided ${event.checkpoint.id} with ${event.added.records} records`);
      this.#diskBackups.push(this.#stores[0].disk.files);
    }
    if (event.kind !== "phase" || machine.process.frozen || !this.#due(event.phase === "stage" ? 0.2 : 1)) return;
    const fault = world.pick(STRIKE_NAMES);
    this.#note(machine.process, fault, `${event.edge} ${event.phase}`);
    STRIKES[fault]({
      world,
      machine,
      stores: this.#stores,
      diskBackups: this.#diskBackups,
      leadBackups: this.watch.leadHistory,
      lead: this.stage.sinks[0],
      stop: () => stop.abort(),
      startCopy: () => world.at(world.now + world.latency(10), () => this.#startCopy()),
    });
  }

  #judge(process: Process, outcome: Outcome): void {
    this.world.log(`${process.name} ended as ${outcome.kind}`);
    if (outcome.kind === "failed") this.watch.problems.add(`A run failed: ${outcome.error.message}`);
    if (outcome.kind !== "conflict") return;
    const [lead, ...followers] = this.stage.sinks;
    const decided = lead.contents.books.entry?.checkpoint;
    const ahead = followers.some(({ contents }) => decideFollow(contents.held.id, decided) === "stop");
    if (!ahead || !this.faults.includes("failover"))
      this.watch.problems.add(`A run stopped for no reason: ${outcome.conflicts[0].what}`);
  }
}
