import { originOf } from "../../clients/kafka/batch.ts";
import { badOption, checkTopicName, type KafkaConnection } from "../../clients/kafka/options.ts";
import type { Format } from "../../data/formats/format.ts";
import type { Source } from "../source.ts";
import { type KafkaMetadata, type MetadataRow, metadataFields } from "./metadata.ts";
import { type KafkaDetail, type KafkaPosition, NO_EPOCH } from "./position.ts";
import { checkStartAt, type StartAt } from "./start-at.ts";

export type { KafkaConnection, KafkaSasl } from "../../clients/kafka/options.ts";
export type { KafkaMetadata } from "./metadata.ts";
export type { KafkaPosition } from "./position.ts";
export type { StartAt };

export interface KafkaOptions<Row, Names extends KafkaMetadata = KafkaMetadata> extends KafkaConnection {
  readonly topic: string;
  /** How to decode each record's value. */
  readonly format: Format<Row>;
  /** Where a new pipeline starts. Default: `earliest`. Partitions that are added later are always read whole. */
  readonly startAt?: StartAt;
  /** The consumer group that shows the pipeline's lag. It is never read. Default: `onceflow-<pipeline>`. */
  readonly group?: string;
  /** Fields to add to each record, such as `{ key: "order_key", offset: "kafka_offset" }`. */
  readonly metadata?: Names;
  /**
   * Makes it one of a set of topics with this name. They share their connections and their read-ahead, and one can
   * be added to a pipeline that has run before: it is then read from its beginning.
   */
  readonly set?: string;
  /**
   * The field that the producer chose each record's partition by: its text, or its digits, was the message key. With
   * shards, a `keyBy` on it then needs no shuffle. The claim is checked on each row.
   */
  readonly partitionedBy?: string;
  /** How the producer hashes keys: `murmur2` as Java and kafkajs do, or `crc32` as librdkafka does. Default: `murmur2`. */
  readonly partitioner?: Partitioner;
}

export type Partitioner = "murmur2" | "crc32";

export interface KafkaSource<Row = unknown> extends Source<Row, KafkaPosition, KafkaDetail> {
  /** What it was made from, by which shards find the cluster. It may hold secrets. */
  readonly kafka: KafkaOptions<unknown>;
}

/** Reads the committed records of a Kafka topic, from all its partitions. */
export function kafka<Row, const Names extends KafkaMetadata = Record<never, never>>(
  options: KafkaOptions<Row, Names>,
): KafkaSource<Row & MetadataRow<Names>> {
  const { topic, format, startAt = "earliest", group } = options;
  checkTopicName(topic);
  if (!format?.schema) throw badOption(`The Kafka topic "${topic}" needs a \`format\`, such as json(Order).`);
  checkStartAt(startAt, options.set !== undefined);
  if (group === "") throw badOption("The name of a Kafka `group` cannot be empty.");
  const fields = metadataFields(options.metadata ?? {});
  const { partitionedBy, partitioner = "murmur2" } = options;
  if (!["murmur2", "crc32"].includes(partitioner)) throw badOption('Kafka\'s `partitioner` is "murmur2" or "crc32".');
  const keyField = [...format.schema, ...fields.map(({ field }) => field)].find(({ name }) => name === partitionedBy);
  if (partitionedBy !== undefined && !["string", "bytes", "int32", "int64"].includes(keyField?.type.kind ?? "")) {
    const what = `The topic "${topic}" has no field ${JSON.stringify(partitionedBy)} of text, bytes or whole numbers`;
    throw badOption(`${what}, which \`partitionedBy\` must name.`);
  }
  const origin = (partition: string, offset: number) => originOf(topic, partition, offset);
  return {
    id: `kafka:${topic}`,
    kafka: options,
    format,
    metadata: fields.map(({ field }) => field),
    floodScope: "source",
    joins: options.set !== undefined,
    log: {
      offsetOf: ({ offset }) => offset,
      at: ({ topicId }, offset) => ({ topicId, offset, epoch: NO_EPOCH }),
      holes: async (signal) => (await import("./compaction.ts")).compactionOf(options, signal),
    },
    connect: async (context) => (await import("./session.ts")).connect(options, context),
    unpacker: async () => (await import("./unpack.ts")).unpacker(fields, origin, format.keyed),
    origin,
  };
}
