import { OnceflowError } from "../data/errors.ts";
import { WRONG_SHARDS } from "../recovery/shards.ts";
import type * as single from "../runtime/commands.ts";
import type { Outcome } from "../runtime/events.ts";
import type { Program, ProgramOptions, RunOptions } from "../runtime/options.ts";
import { run as runAlone } from "../runtime/run.ts";
import type { GroupStatus } from "./commands.ts";
import type { Resharded } from "./reshard.ts";

// The public commands. They load the code for shards only for a pipeline that has them.

export type Status = single.Status & {
  /** Present if the pipeline has several shards, or if `shards` is given. */
  readonly group?: GroupStatus;
};

/** A command need not be told the number of shards, since the ledger says so. */
function either<Result>(
  alone: (commands: typeof single) => Promise<Result>,
  sharded: (commands: typeof import("./commands.ts")) => Promise<Result>,
) {
  return import("../runtime/commands.ts").then(alone).catch(async (error) => {
    if (error instanceof OnceflowError && error.code === WRONG_SHARDS) return sharded(await import("./commands.ts"));
    throw error;
  });
}

/**
 * Runs a pipeline until its input ends, `signal` is aborted or it must stop. It resumes from the ledger, and
 * recovers from passing errors by itself. It never rejects: the outcome says how it ended.
 */
export async function run(program: Program, options: RunOptions = {}): Promise<Outcome> {
  if (options.shards === undefined) return runAlone(program, options);
  const { runShards } = await import("./host.ts");
  // A standby has no run of a shard, and still has not ended.
  return options.debug?.engine.during(() => runShards(program, options)) ?? runShards(program, options);
}

/** The last checkpoint, the lag, the dead letters, and anything that would stop a run. Changes nothing. */
export async function status(
  program: Program,
  options: ProgramOptions & Pick<RunOptions, "shards"> = {},
): Promise<Status> {
  if (options.shards !== undefined) return (await import("./commands.ts")).shardedStatus(program, options);
  return either<Status>(
    ({ status }) => status(program, options),
    ({ shardedStatus }) => shardedStatus(program, options),
  );
}

/** Lists what stops a run. With `confirm` it accepts all of that, and records it in the lead's history. */
export function resolve(program: Program, options: single.ConfirmOptions = {}): ReturnType<typeof single.resolve> {
  return either(
    ({ resolve }) => resolve(program, options),
    ({ shardedResolve }) => shardedResolve(program, options),
  );
}

/** Forgets positions and state, so that the next run starts over. Needs `confirm` if a target holds rows. */
export function reset(program: Program, options: single.ConfirmOptions = {}): ReturnType<typeof single.reset> {
  return either(
    ({ reset }) => reset(program, options),
    ({ shardedReset }) => shardedReset(program, options),
  );
}

/** Changes the number of a stopped pipeline's shards in one transaction, and keeps its positions and state. */
export async function reshard(program: Program, options: RunOptions & { readonly shards: number }): Promise<Resharded> {
  return (await import("./reshard.ts")).reshard(program, options);
}
