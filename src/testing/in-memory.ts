import { OnceflowError } from "../data/errors.ts";
import type { Pipeline } from "../plan/plan.ts";
import { system } from "../runtime/environment.ts";
import { runIn } from "../runtime/run.ts";
import { MemoryDisk } from "./memory-disk.ts";
import { type Output, Stage, type StageOptions } from "./stage.ts";

/** Options under which nothing touches a disk, and bad records never stop the run. */
export const IN_MEMORY = { stateMemory: Infinity, maxRejected: 1 };

/**
 * Runs a pipeline's steps on the given records and gives what it wrote, with all windows closed. It connects
 * to nothing and writes no file, so it suits unit tests.
 *
 * ```ts
 * const { tables } = await runInMemory(sales, { input: [{ id: 1n, sku: "a", qty: 2, at: 0n }] });
 * ```
 */
export async function runInMemory(
  pipeline: Pipeline,
  options: StageOptions & { readonly workers?: number },
): Promise<Output> {
  const stage = new Stage(pipeline, options);
  const disk = new MemoryDisk("");
  const { params, workers = 1 } = options;
  const stop = new AbortController();
  const outcome = await runIn({ ...system, openDisk: async () => disk, localLead: undefined }, stage.pipeline(), {
    ...IN_MEMORY,
    params,
    workers,
    signal: stop.signal,
    // Nothing here is passing but a step's own error, which a test wants to see at once.
    onEvent: (event) => event.kind === "recovering" && stop.abort(event.error),
  });
  if (outcome.kind === "done") return stage.output;
  if (outcome.kind === "failed") throw outcome.error;
  throw stop.signal.reason ?? new OnceflowError("fatal", "NOT_DONE", `The run ended as ${outcome.kind}.`);
}
