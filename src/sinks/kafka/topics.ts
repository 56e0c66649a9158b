import { topicConfig } from "../../clients/kafka/admin.ts";
import { COMPRESSIONS } from "../../clients/kafka/batch.ts";
import type { Cluster, TopicInfo } from "../../clients/kafka/cluster.ts";
import { knownTopic, SPREAD_MS } from "../../clients/kafka/topic.ts";
import type { Rules } from "./encoder.ts";

/** A topic that is written to, as it is just now. */
export interface Topic {
  readonly info: TopicInfo;
  readonly rules: Rules;
  /** Records expire by age or size. */
  readonly expires: boolean;
  /** The age in milliseconds, by its own timestamp, from which a record may be deleted. */
  readonly retention: number;
}

const SETTINGS = [
  "max.message.bytes",
  "segment.bytes",
  "cleanup.policy",
  "retention.ms",
  "compression.type",
  "message.timestamp.type",
  "message.timestamp.before.max.ms",
  "message.timestamp.after.max.ms",
  // The one limit for both directions, before Kafka 4.
  "message.timestamp.difference.max.ms",
];

type Config = Readonly<Record<string, string | undefined>>;

const stampsItself = (config: Config) => config["message.timestamp.type"] === "LogAppendTime";

function rulesOf({ partitions }: TopicInfo, config: Config): Rules {
  const least = (...names: string[]) =>
    Math.min(...names.map((name) => Number(config[name] ?? Number.MAX_SAFE_INTEGER)));
  const leeway = (side: string) =>
    stampsItself(config)
      ? Number.MAX_SAFE_INTEGER
      : least(`message.timestamp.${side}.max.ms`, "message.timestamp.difference.max.ms");
  const compression = config["compression.type"]?.replace("uncompressed", "none");
  const codec = (COMPRESSIONS as readonly unknown[]).indexOf(compression);
  return {
    partitions: partitions.length,
    maxBytes: least("max.message.bytes", "segment.bytes"),
    compacted: config["cleanup.policy"]?.includes("compact") ?? false,
    codec: codec < 0 ? undefined : codec,
    before: leeway("before"),
    after: leeway("after"),
  };
}

/** Of a topic that is known to exist. */
export function describeTopic(cluster: Cluster, name: string): Promise<Topic> {
  return cluster.settled(SPREAD_MS, async () => {
    const [info, config] = await Promise.all([
      knownTopic(cluster, name, "Write"),
      topicConfig(cluster, name, SETTINGS),
    ]);
    const expires = config["cleanup.policy"]?.includes("delete") ?? false;
    const age = Number(config["retention.ms"]);
    const retention = expires && age >= 0 && !stampsItself(config) ? age : Infinity;
    return { info, rules: rulesOf(info, config), expires, retention };
  });
}
