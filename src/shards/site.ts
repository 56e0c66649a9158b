import { createTopic, deleteTopic } from "../clients/kafka/admin.ts";
import { Cluster } from "../clients/kafka/cluster.ts";
import { listOffsets } from "../clients/kafka/offsets.ts";
import type { KafkaConnection } from "../clients/kafka/options.ts";
import { knownTopic } from "../clients/kafka/topic.ts";
import type { Pipeline, Plan } from "../plan/plan.ts";
import type { Approach } from "../runtime/approach.ts";
import type { Program } from "../runtime/options.ts";
import type { ShardLedger } from "../sinks/ledger.ts";
import type { KafkaSource } from "../sources/kafka/kafka.ts";
import type { Layout } from "./layout.ts";
import { cannotShard } from "./placement.ts";
import { shardPlan } from "./plan.ts";
import { MOST_MESSAGE_BYTES } from "./steps/shuffle.ts";
import { homeOf, topicsOf } from "./topics.ts";
import { clocksOf, type Ends, type SharedClock } from "./view.ts";

const SETTLE_MS = 5000;
const MOST_REPLICAS = 3;

/** Nothing expires, since a shard may be down for any time. What has been consumed is deleted. */
const CONFIG = {
  "cleanup.policy": "delete",
  "retention.ms": -1,
  "retention.bytes": -1,
  "max.message.bytes": MOST_MESSAGE_BYTES,
  "compression.type": "producer",
  // Disk space comes back a segment at a time.
  "segment.bytes": 64 * 1024 * 1024,
};

export function shardLedgerOf({ lead }: Approach): ShardLedger {
  if (lead.ledger.shards) return lead.ledger.shards;
  throw cannotShard("Shards need a ledger that every machine can reach.", "Name a PostgreSQL database with --ledger.");
}

/** Any shard's plan, for what all have in common. Throws if the pipeline cannot be cut so. */
export function commonPlan({ plan, destinations, lead }: Approach, layout: Layout | undefined): Plan {
  if (!layout) return plan;
  const common = shardPlan(plan, { workers: 1, optimize: true }, { pipeline: plan.name, layout, shard: 0 });
  const second = destinations.find(({ sink, session }) => session.ledger && sink !== lead.destination.sink);
  if (!second) return common;
  throw cannotShard(
    "Shards that write to two databases could wait for each other in both, where neither would notice.",
  );
}

/** What the shards of one process share: the pipeline, how it is cut, and connections to look at its topics. */
export class Site {
  readonly program: Program;
  readonly pipeline: Pipeline;
  readonly name: string;
  /** Undefined with one shard. */
  readonly layout: Layout | undefined;
  readonly count: number;
  readonly plan: Plan;
  readonly clocks: readonly SharedClock[];
  readonly home: KafkaConnection;
  readonly cluster: Cluster;
  readonly #clusters = new Map<string, Cluster>();

  constructor(program: Program, pipeline: Pipeline, found: Approach, layout: Layout | undefined) {
    this.program = program;
    this.pipeline = pipeline;
    this.name = found.plan.name;
    this.layout = layout;
    this.count = layout?.count ?? 1;
    this.plan = commonPlan(found, layout);
    this.clocks = clocksOf(this.plan);
    this.home = homeOf(found.plan);
    this.cluster = this.#clusterOf(this.home);
  }

  get inputs(): KafkaSource[] {
    return topicsOf(this.plan).filter(({ internal }) => !internal);
  }

  get shuffles(): KafkaSource[] {
    return topicsOf(this.plan).filter(({ internal }) => internal);
  }

  async ends(sources: readonly KafkaSource[], bound: "lastStable" | "highWatermark"): Promise<Ends> {
    const ends = sources.map(({ id, kafka }) => {
      const cluster = this.#clusterOf(kafka);
      const ask = async () => [id, await listOffsets(cluster, await knownTopic(cluster, kafka.topic), bound)] as const;
      return cluster.settled(SETTLE_MS, ask);
    });
    return Object.fromEntries(await Promise.all(ends));
  }

  async ensureShuffles(): Promise<void> {
    for (const { kafka } of this.shuffles) {
      if (await this.cluster.topic(kafka.topic)) continue;
      const replicas = Math.min(MOST_REPLICAS, (await this.cluster.describe()).brokers);
      await createTopic(this.cluster, kafka.topic, { partitions: this.count, replicas, config: CONFIG });
    }
  }

  async deleteShuffles(): Promise<void> {
    for (const { kafka } of this.shuffles) await deleteTopic(this.cluster, kafka.topic);
  }

  async close(): Promise<void> {
    for (const cluster of this.#clusters.values()) cluster.close();
  }

  #clusterOf(connection: KafkaConnection): Cluster {
    const key = JSON.stringify([connection.brokers, connection.sasl]);
    const cluster = this.#clusters.get(key) ?? new Cluster(connection);
    this.#clusters.set(key, cluster);
    return cluster;
  }
}
