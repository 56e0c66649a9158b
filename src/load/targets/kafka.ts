import { addressText, type KafkaConnection, seedsOf } from "../../clients/kafka/options.ts";
import { splitKafkaUrl } from "../../clients/kafka/url.ts";
import { kafkaSink, type TopicOptions } from "../../sinks/kafka/kafka.ts";
import type { LoadTable, LoadTarget } from "../../sinks/tables.ts";
import { topicPattern } from "../../sources/kafka/topics.ts";
import { badLoad, type LoadOptions } from "../options.ts";
import type { Scheme } from "./scheme.ts";

const split = (url: string) =>
  splitKafkaUrl(url, ["partitions", "replicas", "timestamps", "markers", "transactionTimeout"]);

const numberOf = (text: string | undefined) => (text === undefined ? undefined : Number(text));

function partsOf(name: string, { mode, key, version, softDelete, record }: LoadTable): TopicOptions {
  const unfit = { "--mode replace": mode === "replace", "--version-column": version, "--soft-delete": softDelete };
  const [flag] = Object.entries(unfit).find(([, asked]) => asked) ?? [];
  if (flag) throw badLoad(`Cannot load ${name}: ${flag} is for tables, and a topic only takes more records.`);
  if (!record) return {};
  const { value, headers, timestamp, hidden } = record;
  const keyed = record.key ?? (key?.length === 1 ? key[0] : key);
  return { key: keyed, headers, timestamp, ...(value === undefined ? { omit: hidden } : { value }) };
}

/** Copies carry their old times, so a new topic with the broker's default retention could delete them at once. */
async function keepingOf(source: KafkaConnection & { readonly topic: string }, signal: AbortSignal) {
  const { sourceConfig } = await import("../../sources/kafka/compaction.ts");
  return sourceConfig(source, ["cleanup.policy", "retention.ms", "max.message.bytes"], signal);
}

function open(url: string, { source, table, files }: LoadOptions): LoadTarget {
  const { brokers, topic, parameters, connection } = split(url);
  if (topic !== undefined && topic !== table) {
    throw badLoad(`The target's URL names the topic ${topic}, and --table names ${table}. Give one of the two.`);
  }
  const addresses = (list: readonly string[] | undefined) => (list ? seedsOf({ brokers: list }).map(addressText) : []);
  const read = source.kind === "kafka" ? source : undefined;
  const same = addresses(read?.brokers).some((address) => addresses(brokers).includes(address));
  const sink = kafkaSink({
    // One cluster must never be sent the secrets of another.
    ...connection(read && !same ? "KAFKA_TARGET" : "KAFKA"),
    markers: parameters.markers,
    transactionTimeout: numberOf(parameters.transactionTimeout),
  });
  const [partitions, replicas] = [parameters.partitions, parameters.replicas].map(numberOf);
  const wish = (partitions ?? replicas) !== undefined && { partitions, replicas };
  const { timestamps = "keep" } = parameters;
  if (timestamps !== "keep" && timestamps !== "now") throw badLoad("In the Kafka URL, timestamps is keep or now.");
  const compression = files?.compression as TopicOptions["compression"];
  return {
    table(name, options) {
      if (same && (read?.topics === undefined ? read?.topic === name : topicPattern(read.topics).test(name))) {
        throw badLoad(`The load reads the topic ${name} and would write to it too, for ever. Choose another.`);
      }
      const parts = { ...partsOf(name, options), ...(timestamps === "now" && { timestamp: undefined }), compression };
      const target = sink.topic(name, { ...parts, create: wish });
      const topic = options.record?.topic;
      if (!wish || !read || topic === undefined) return target;
      const create = async (signal: AbortSignal) => ({ ...wish, config: await keepingOf({ ...read, topic }, signal) });
      return sink.topic(name, { ...parts, create });
    },
  };
}

export const KAFKA: Scheme = {
  pattern: /^kafka:\/\//i,
  form: "kafka://host:port/topic",
  keepsRecords: true,
  open,
  table: (url) => split(url).topic,
  label: () => "kafka",
};
