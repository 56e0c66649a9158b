import { setFlagsFromString } from "node:v8";
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { systemClock } from "./clock.ts";
import { loadPipeline } from "./program.ts";
import { WorkerLoop } from "./worker.ts";

// A compiled decoder or encoder calls a small function for each field, and V8 stops inlining them after a few.
setFlagsFromString("--max-inlined-bytecode-size-cumulative=6000 --max-inlined-bytecode-size-absolute=20000");
// Buffers count towards the heap's limit, and a small heap would be collected in full for each checkpoint's worth.
// This is the most that V8 would choose by itself.
setFlagsFromString("--heap-growing-percent=300");

new WorkerLoop(loadPipeline(workerData.module), parentPort as MessagePort, workerData.seat, systemClock);
