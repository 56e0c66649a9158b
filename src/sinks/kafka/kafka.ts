import { MARKERS } from "../../clients/kafka/options.ts";
import type { Sink, SinkInput, Target } from "../sink.ts";
import type { Chunk, Rules } from "./encoder.ts";
import { checkSinkOptions, checkTopicOptions, type KafkaSinkOptions, type TopicOptions } from "./options.ts";

export type { KafkaSinkOptions, TopicOptions };

export interface KafkaSink {
  /** A topic to write to. Each row becomes a record, by default with the row as JSON and no key. */
  topic(name: string, options?: TopicOptions): Target<TopicOptions>;
}

const identities = new WeakMap<object, string>();

/** JSON would leave a function out, and so take two token providers for one. */
function byIdentity(_: string, value: unknown): unknown {
  if (typeof value !== "function") return value;
  if (!identities.has(value)) identities.set(value, crypto.randomUUID());
  return identities.get(value);
}

/**
 * A Kafka cluster, whose topics get each checkpoint's rows in one transaction. Readers need `read_committed`.
 *
 * @example orders.to(kafkaSink({ brokers }).topic("big-orders", { key: "id", compression: "zstd" }))
 */
export function kafkaSink(settings: KafkaSinkOptions): KafkaSink {
  checkSinkOptions(settings ?? {});
  const { brokers, sasl, name, markers = MARKERS } = settings ?? {};
  const cert = typeof settings?.ssl === "object" ? settings.ssl.cert : undefined;
  // Sinks that log in as different users must not share connections.
  const servers = Array.isArray(brokers) ? brokers.toSorted() : null;
  const key = JSON.stringify([servers, sasl, cert, name, markers], byIdentity);
  const sink: Sink<Chunk, Rules> = {
    kind: "kafka",
    key,
    shardable: true,
    connect: async (context) => (await import("./session.ts")).connect(settings ?? {}, key, context),
    encoder: async (input, rules) => (await import("./encoder.ts")).encoderOf(input as SinkInput<TopicOptions>, rules),
  };
  return {
    topic(name, options = {}) {
      checkTopicOptions(name, options, markers);
      const target = { sink: sink as Sink, name, options };
      if (options.key === undefined) return target;
      return { ...target, changes: { key: [options.key, options.partition ?? []].flat() } };
    },
  };
}
