import { topicConfig } from "../../clients/kafka/admin.ts";
import type { KafkaConnection } from "../../clients/kafka/options.ts";
import type { OnceflowError } from "../../data/errors.ts";
import { joinPool } from "./pool.ts";

type Place = KafkaConnection & { readonly topic: string };

export async function sourceConfig(options: Place, names: readonly string[], signal: AbortSignal) {
  const { pool, leave } = joinPool(options, undefined, signal);
  return topicConfig(pool.cluster, options.topic, names).finally(leave);
}

/** Why compaction may have removed records of the topic, or undefined if it has not been turned on. */
export async function compactionOf(options: Place, signal: AbortSignal) {
  const { topic } = options;
  try {
    const config = await sourceConfig(options, ["cleanup.policy"], signal);
    if (!config["cleanup.policy"]?.includes("compact")) return undefined;
    return `The topic "${topic}" is compacted, so it may no longer hold the records that the rows came from.`;
  } catch (error) {
    if ((error as OnceflowError).code !== "KAFKA_ACCESS_DENIED") throw error;
    return `Kafka does not say whether the topic "${topic}" is compacted. Grant DescribeConfigs on it.`;
  }
}
