import type { Approach } from "../runtime/approach.ts";

/** Has the pipeline's own followers hold no checkpoint for these shards, which do not exist just now. */
export async function forgetFollowers(
  { destinations, lead, plan }: Approach,
  shards: readonly number[],
  signal: AbortSignal,
) {
  for (const { sink, inputs } of destinations.filter((destination) => destination !== lead.destination)) {
    for (const shard of shards) {
      const session = await sink.connect({ pipeline: plan.name, shard, inputs, signal, notice() {} });
      try {
        await session.accept?.(undefined);
      } finally {
        await session.close();
      }
    }
  }
}
