import type { Pipeline } from "../plan/plan.ts";
import { type Seat, shardPlan, type Wiring } from "./plan.ts";

export interface ShardParams {
  readonly seat: Seat;
  /** The pipeline's own. */
  readonly params: unknown;
}

/** A pipeline whose parameters say which shard of it to run. */
export function sharded(whole: Pipeline, wiring?: Wiring): Pipeline<ShardParams> {
  return {
    name: whole.name,
    plan: ({ seat, params }, options) => shardPlan(whole.plan(params, options), options, seat, wiring),
    prepare: async ({ seat, params }, found, signal) => ({
      seat,
      params: whole.prepare ? await whole.prepare(params, found, signal) : params,
    }),
    outdated: whole.outdated && (({ params }, signal) => whole.outdated?.(params, signal) as Promise<void>),
  };
}
