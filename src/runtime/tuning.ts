import { setFlagsFromString } from "node:v8";

/** For a thread that runs steps. The flags hold for the whole process. */
export function tuneV8(): void {
  // A compiled decoder or encoder calls a small function for each field, and V8 stops inlining them after a few.
  setFlagsFromString("--max-inlined-bytecode-size-cumulative=6000 --max-inlined-bytecode-size-absolute=20000");
  // Buffers count towards the heap's limit, and a small heap would be collected in full for each checkpoint's worth.
  // This is the most that V8 would choose by itself.
  setFlagsFromString("--heap-growing-percent=300");
}
