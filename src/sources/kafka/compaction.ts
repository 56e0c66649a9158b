import { errorName, refusal } from "../../clients/kafka/faults.ts";
import { configsApi } from "../../clients/kafka/library.ts";
import type { KafkaConnection } from "../../clients/kafka/options.ts";
import { joinPool } from "./pool.ts";

const TOPIC = 2;

/** Why compaction may have removed records of the topic, or undefined if it has not been turned on. */
export async function compactionOf(options: KafkaConnection & { readonly topic: string }, signal: AbortSignal) {
  const { topic } = options;
  const { api } = await configsApi();
  const { pool, leave } = joinPool(options, undefined, signal);
  try {
    const wanted = { resourceType: TOPIC, resourceName: topic } as const;
    const { results } = await pool.cluster.ask((link) =>
      link.send(api, [{ ...wanted, configurationKeys: ["cleanup.policy"] }], false, false),
    );
    const [{ errorCode, configs }] = results;
    if (errorName(errorCode) === "TOPIC_AUTHORIZATION_FAILED")
      return `Kafka does not say whether the topic "${topic}" is compacted. Grant DescribeConfigs on it.`;
    if (errorCode !== 0) throw refusal(errorCode, `topic "${topic}"`);
    if (!configs.some(({ value }) => value?.includes("compact"))) return undefined;
    return `The topic "${topic}" is compacted, so it may no longer hold the records that the rows came from.`;
  } finally {
    leave();
  }
}
