import { hash } from "node:crypto";
import type { KafkaConnection } from "../clients/kafka/options.ts";
import { bytes } from "../data/formats/raw/raw.ts";
import type { Plan } from "../plan/plan.ts";
import { kafkaSink } from "../sinks/kafka/kafka.ts";
import type { Target } from "../sinks/sink.ts";
import { type KafkaSource, kafka } from "../sources/kafka/kafka.ts";
import type { Source } from "../sources/source.ts";
import type { Layout } from "./layout.ts";
import { cannotShard } from "./placement.ts";
import { PARTITION, VALUE } from "./steps/shuffle.ts";

/** By id, and those of the shuffles too if the plan is a shard's. */
export function topicsOf({ nodes }: Plan): KafkaSource[] {
  const sources = nodes.flatMap((node) => (node.kind === "source" && "kafka" in node.source ? [node.source] : []));
  return (sources as unknown as KafkaSource[]).sort((a, b) => (a.id < b.id ? -1 : 1));
}

/** The cluster that deals the shards and holds the shuffles: that of the first topic. */
export function homeOf(plan: Plan): KafkaConnection {
  const first = topicsOf(plan).find(({ internal }) => !internal);
  if (!first) throw cannotShard("Kafka deals the shards, and this pipeline reads no topic.", "Leave out --shards.");
  const { brokers, ssl, sasl } = first.kafka;
  return { brokers, ssl, sasl };
}

/** It is not the group that holds offsets for lag tools, which takes them only while it has no members. */
export function groupOf(pipeline: string, layout: Layout | undefined): string {
  return `onceflow-${pipeline}-shards${layout ? `-${layout.id}` : ""}`;
}

/** The two ends of a shuffle's topic. */
export function shuffleEnds(home: KafkaConnection, pipeline: string, layout: Layout, shuffle: string) {
  const digest = hash("sha256", shuffle).slice(0, 8);
  const topic = `onceflow-${pipeline.replace(/[^\w-]+/g, "_").slice(0, 128)}-shuffle-${layout.id}-${digest}`;
  const sink = kafkaSink({ ...home, name: `shuffle-${layout.id}` });
  const target: Target = { ...sink.topic(topic, { value: VALUE.name, partition: PARTITION.name }), internal: true };
  const source = { ...kafka({ ...home, topic, format: bytes() }), internal: true };
  return { source: source as Source, target };
}
