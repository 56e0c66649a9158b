import type { Pipeline } from "../../plan/plan.ts";
import { type Environment, mesh, type WorkerHandle, workerDeath } from "../../runtime/environment.ts";
import type { Port } from "../../runtime/messages.ts";
import { WorkerLoop } from "../../runtime/worker.ts";
import type { MemoryDisk } from "../memory-disk.ts";
import type { Process } from "./process.ts";
import { remoteDisk } from "./remote.ts";

// biome-ignore lint/suspicious/noExplicitAny: one channel serves every kind of message
type AnyPort = Port<any, any>;

/** A store in the state folder, and the process that holds its lock. */
export interface Store {
  readonly disk: MemoryDisk;
  holder: Process | undefined;
}

export interface MachineOptions {
  /** Gives a store that nobody holds. */
  freeStore(): Store;
  /** Wraps each end of each channel. */
  port(port: AnyPort, kind: "main" | "worker" | "peer"): AnyPort;
}

/** Each direction keeps its order, and takes its own time. */
function channel(process: Process): { port1: AnyPort; port2: AnyPort } {
  const { world } = process;
  const listeners: ((message: unknown) => void)[] = [];
  const end = (self: number): AnyPort => {
    let arrival = 0;
    return {
      on(_, listener) {
        listeners[self] = listener;
      },
      postMessage(message) {
        arrival = Math.max(arrival, world.now + world.latency(0.2));
        process.at(arrival, () => listeners[1 - self](message));
      },
    };
  };
  return { port1: end(0), port2: end(1) };
}

/** The environment of one simulated process. */
export class Machine implements Environment {
  readonly process: Process;
  readonly clock;
  readonly random;
  /** Those of its latest attempt. */
  workers: WorkerHandle[] = [];
  readonly #options: MachineOptions;
  #ids = 0;

  constructor(process: Process, options: MachineOptions) {
    this.process = process;
    this.clock = process.clock;
    this.random = process.world.random;
    this.#options = options;
  }

  randomId(): string {
    return `${this.process.name}-${this.#ids++}`;
  }

  async openDisk() {
    const store = this.#options.freeStore();
    store.holder = this.process;
    return remoteDisk(this.process, store.disk, () => {
      if (store.holder === this.process) store.holder = undefined;
    });
  }

  spawn(program: unknown, count: number, died: Parameters<Environment["spawn"]>[2]): WorkerHandle[] {
    const { port } = this.#options;
    this.workers = mesh(count, () => channel(this.process)).map((ends, index) => {
      const { port1, port2 } = channel(this.process);
      const peers = ends.map((end) => end && port(end, "peer"));
      const loop = new WorkerLoop(
        Promise.resolve(program as Pipeline),
        port(port2, "worker"),
        { index, peers },
        this.clock,
      );
      return {
        port: port(port1, "main"),
        kill: () => {
          this.clock.soon(() => died(workerDeath(index, "it was killed")));
          return loop.close();
        },
      };
    });
    return this.workers;
  }
}
