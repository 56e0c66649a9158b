import { setFlagsFromString } from "node:v8";

/** For a thread that runs steps. The flags hold for the whole process. */
export function tuneV8(): void {
  // A compiled decoder or encoder calls a small function for each field, and V8 stops inlining them after a few.
  setFlagsFromString("--max-inlined-bytecode-size-cumulative=3000");
  // The V8 of Node.js 20 would also spend seconds on code that runs only once a batch. Later ones lack this flag.
  if (process.versions.v8.startsWith("11.")) setFlagsFromString("--interrupt-budget=2000000");
  // Buffers count towards the heap's limit, and a small heap would be collected in full for each checkpoint's worth.
  // This is the most that V8 would choose by itself.
  setFlagsFromString("--heap-growing-percent=300");
}

/**
 * For a process of our own whose steps run in workers, before they start. V8 would grow each thread's young generation
 * to 32 MB or more, and hold as much again in dead buffers. Rows are in columns, so few objects outlive a batch.
 */
export function keepYoungGenerationsSmall(): void {
  if (/semi.space/.test(`${process.execArgv} ${process.env.NODE_OPTIONS}`)) return;
  const pin = () => setFlagsFromString("--min-semi-space-size=4 --semi-space-growth-factor=1");
  pin();
  // The V8 of Node.js 20 puts the factor back whenever it makes a heap.
  process.on("worker", (worker) => worker.once("online", pin));
}
