import { badOption } from "../data/errors.ts";
import type { RunOptions } from "../runtime/options.ts";
import { MOST_SHARDS } from "./layout.ts";
import { cannotShard } from "./placement.ts";

export const SESSION_TIMEOUT = 10_000;
/** Consumed rows stay in a shuffle at least this long, so that a lead which loses its last commits still finds them. */
export const TRIM_EVERY = 30_000;

const MOST = { shards: MOST_SHARDS, sessionTimeout: 2 ** 30, connections: MOST_SHARDS };

/** Gives the number of shards. */
export function checkShardOptions(options: Pick<RunOptions, keyof typeof MOST | "drain">): number {
  for (const [name, most] of Object.entries(MOST)) {
    const value = options[name as keyof typeof MOST] ?? 1;
    if (Number.isInteger(value) && value >= 1 && value <= most) continue;
    throw badOption(`${name} must be a whole number from 1 to ${most}, and is ${value}.`);
  }
  const { shards = 1, drain } = options;
  if (!drain || shards === 1) return shards;
  const what = "Each process sees its own end of the input, so --drain could close a window that another still fills.";
  throw cannotShard(what, "Go to one shard with onceflow reshard --shards 1, and drain that.");
}
