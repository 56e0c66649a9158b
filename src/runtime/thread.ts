import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { systemClock } from "./clock.ts";
import { loadPipeline } from "./program.ts";
import { tuneV8 } from "./tuning.ts";
import { WorkerLoop } from "./worker.ts";

tuneV8();
new WorkerLoop(loadPipeline(workerData.module), parentPort as MessagePort, workerData.seat, systemClock);
