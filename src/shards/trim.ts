import { deleteRecords } from "../clients/kafka/admin.ts";
import type { ShardStanding } from "../sinks/ledger.ts";
import type { Site } from "./site.ts";
import { offsetIn } from "./view.ts";

/** Deletes what these shards had consumed of the shuffles, as of these standings. */
export async function trim(site: Site, standings: readonly ShardStanding[], shards: readonly number[]): Promise<void> {
  for (const { id, kafka } of site.shuffles) {
    const consumed = shards.map((shard) => [shard, offsetIn(standings[shard], id, shard)] as const);
    await deleteRecords(site.cluster, kafka.topic, new Map(consumed));
  }
}
