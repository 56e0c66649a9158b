import { topicConfig } from "../../clients/kafka/admin.ts";
import type { KafkaConnection } from "../../clients/kafka/options.ts";
import type { OnceflowError } from "../../data/errors.ts";
import { joinPool } from "./pool.ts";

/** Why compaction may have removed records of the topic, or undefined if it has not been turned on. */
export async function compactionOf(options: KafkaConnection & { readonly topic: string }, signal: AbortSignal) {
  const { topic } = options;
  const { pool, leave } = joinPool(options, undefined, signal);
  try {
    const config = await topicConfig(pool.cluster, topic, ["cleanup.policy"]);
    if (!config["cleanup.policy"]?.includes("compact")) return undefined;
    return `The topic "${topic}" is compacted, so it may no longer hold the records that the rows came from.`;
  } catch (error) {
    if ((error as OnceflowError).code !== "KAFKA_ACCESS_DENIED") throw error;
    return `Kafka does not say whether the topic "${topic}" is compacted. Grant DescribeConfigs on it.`;
  } finally {
    leave();
  }
}
