import { OnceflowError } from "../data/errors.ts";
import type { Approach } from "../runtime/approach.ts";
import { command } from "../runtime/commands.ts";
import type { Program, ProgramOptions } from "../runtime/options.ts";
import { loadPipeline } from "../runtime/program.ts";
import type { ShardLedger } from "../sinks/ledger.ts";
import { CONNECTIONS } from "./hand.ts";
import { layoutOf } from "./layout.ts";
import { holdersOf } from "./membership.ts";
import { asShard } from "./shard.ts";
import { Site, shardLedgerOf } from "./site.ts";

/** A command's view of a pipeline that may have several shards. */
export interface Visit {
  /** Of the pipeline as a whole. */
  readonly found: Approach;
  readonly site: Site;
  readonly ledger: ShardLedger;
  readonly signal: AbortSignal;
  /** Runs a command of one shard on each in turn. */
  each<Options extends ProgramOptions, Result>(
    options: Options,
    work: (program: Program, options: Options) => Promise<Result>,
  ): Promise<Result[]>;
}

/** Connects, does the work and disconnects. */
export function visit<Result>(
  program: Program,
  options: ProgramOptions,
  work: (visit: Visit) => Promise<Result>,
): Promise<Result> {
  return command(program, options, async (found, signal) => {
    const ledger = shardLedgerOf(found);
    const site = new Site(program, await loadPipeline(program), found, layoutOf(found.lead.entry));
    signal.addEventListener("abort", () => site.close());
    const surroundings = { site, pipeline: site.pipeline, shards: { connections: CONNECTIONS } };
    const each: Visit["each"] = async (given, one) => {
      // A shuffle that is new, or was deleted, must be there to be compared with the ledger.
      await site.ensureShuffles();
      const results = [];
      for (let shard = 0; shard < site.count; shard++) results.push(await one(...asShard(surroundings, shard, given)));
      return results;
    };
    return work({ found, site, ledger, signal, each });
  });
}

export function running(advice = "Stop it first."): OnceflowError {
  return new OnceflowError("fatal", "PIPELINE_RUNNING", `The pipeline is running, so nothing was changed. ${advice}`);
}

/** The ledger would fence the others anyway, but they would then stop, or claim their shards back. */
export async function requireStopped(site: Site): Promise<void> {
  const holders = await holdersOf(site);
  if (holders.length === 0) return;
  const names = holders.flatMap(({ process }) => process ?? []).join(", ");
  throw running(
    `Stop every process first${names && `: ${names}`}. One that was killed counts until its session times out.`,
  );
}
