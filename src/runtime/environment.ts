import { randomUUID } from "node:crypto";
import { MessageChannel, type MessagePort, Worker } from "node:worker_threads";
import type { Disk } from "../checkpoint/disk.ts";
import { messageOf, OnceflowError } from "../data/errors.ts";
import type { Sink } from "../sinks/sink.ts";
import type { StateOptions } from "../state/state.ts";
import { type Clock, systemClock } from "./clock.ts";
import type { FromWorker, Port, ToWorker } from "./messages.ts";
import type { Program } from "./options.ts";
import { ownModule } from "./own-code.ts";
import { loadPipeline, moduleOf } from "./program.ts";
import { noteTrouble } from "./trouble.ts";

export interface WorkerHandle {
  readonly port: Port<ToWorker, FromWorker>;
  /** Ends it at once, wherever it is. */
  kill(): Promise<void>;
}

/** All that a run takes from the world besides its connectors. A simulation gives its own. */
export interface Environment {
  readonly clock: Clock;
  /** From 0 up to 1. */
  random(): number;
  randomId(): string;
  openDisk(state: string, pipeline: string): Promise<Disk>;
  /** What keeps the ledger in the state folder, if anything can. */
  localLead?(state: string): Promise<Sink>;
  readonly noteTrouble?: typeof noteTrouble;
  readonly sharers?: StateOptions["sharers"];
  /** Starts workers that can reach each other. `died` is called for each that ends, killed or not. */
  spawn(program: Program, count: number, died: (error: OnceflowError) => void): WorkerHandle[];
}

/** For each worker, its end of a channel to each other one. */
export function mesh<End>(count: number, channel: () => { port1: End; port2: End }): (End | undefined)[][] {
  const peers = Array.from({ length: count }, () => Array.from({ length: count }, (): End | undefined => undefined));
  for (let a = 0; a < count; a++) {
    for (let b = a + 1; b < count; b++) ({ port1: peers[a][b], port2: peers[b][a] } = channel());
  }
  return peers;
}

export function workerDeath(index: number, cause: unknown): OnceflowError {
  return new OnceflowError("passing", "WORKER_DIED", `Worker ${index} died: ${messageOf(cause)}.`, { cause });
}

type Peers = (MessagePort | undefined)[];
type Died = (cause: unknown) => void;

function inThread(module: string, index: number, peers: Peers, died: Died): WorkerHandle {
  const worker = new Worker(ownModule("runtime/thread"), {
    workerData: { module, seat: { index, peers } },
    transferList: peers.filter((peer) => peer !== undefined),
  });
  worker.on("error", died).on("exit", (code) => died(`it exited with code ${code}`));
  return { port: worker, kill: async () => void (await worker.terminate()) };
}

function inProcess(program: Program, index: number, peers: Peers, died: Died): WorkerHandle {
  const { port1, port2 } = new MessageChannel();
  const loop = import("./worker.ts").then(
    ({ WorkerLoop }) => new WorkerLoop(loadPipeline(program), port2, { index, peers }, systemClock),
  );
  loop.catch(died);
  return {
    port: port1,
    async kill() {
      died("it was killed");
      for (const port of [port1, ...peers]) port?.close();
      await (await loop).close();
    },
  };
}

export const system: Environment = {
  clock: systemClock,
  random: Math.random,
  randomId: randomUUID,
  noteTrouble,
  openDisk: async (state, pipeline) => (await import("../checkpoint/level-disk.ts")).openDisk(state, pipeline),
  localLead: async (state) => (await import("../checkpoint/local/lead.ts")).localLead(state),
  spawn(program, count, died) {
    const module = moduleOf(program);
    return mesh(count, () => new MessageChannel()).map((peers, index) => {
      const report = (cause: unknown) => died(workerDeath(index, cause));
      return module === undefined ? inProcess(program, index, peers, report) : inThread(module, index, peers, report);
    });
  },
};
