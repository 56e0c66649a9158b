import { COMPRESSIONS } from "../../clients/kafka/batch.ts";
import {
  badOption,
  checkTopicName,
  type KafkaConnection,
  MARKERS,
  type NewTopic,
} from "../../clients/kafka/options.ts";

export interface KafkaSinkOptions extends KafkaConnection {
  /** The compacted topic that records each pipeline's last checkpoint. Default: `onceflow-checkpoints`. */
  readonly markers?: string;
  /** Tells apart two sinks of one pipeline on one cluster. It is part of the transactional id. */
  readonly name?: string;
  /** How long, in milliseconds, the broker lets a checkpoint's transaction take. Default: a minute. */
  readonly transactionTimeout?: number;
}

export interface TopicOptions {
  /**
   * The field that is the record's key: text and bytes as they are, and other values as in JSON but without quotes.
   * A list of fields makes a JSON object. With a key the topic takes changes, and a delete becomes a tombstone.
   */
  readonly key?: string | readonly string[];
  /** The field that is the record's value, written as a key is. Null makes a tombstone. Default: the row as JSON. */
  readonly value?: string;
  /** Fields to leave out of the row's JSON. */
  readonly omit?: readonly string[];
  /** The field for each header, such as `{ "trace-id": "trace" }`, or one that holds the source's `headers` metadata. */
  readonly headers?: string | Readonly<Record<string, string>>;
  /** A timestamp field. Default: the time of writing. */
  readonly timestamp?: string;
  /** An integer field. Default: by the key, as the Java client chooses. */
  readonly partition?: string;
  /** Default: `none`. A topic whose `compression.type` names one gets that. */
  readonly compression?: (typeof COMPRESSIONS)[number];
  /** Creates the topic if it is missing, and only then calls a function. Without it a missing topic is an error. */
  readonly create?: boolean | NewTopic | ((signal: AbortSignal) => Promise<NewTopic>);
}

export const TRANSACTION_TIMEOUT = 60_000;

const NAMES = ["key", "value", "omit", "headers", "timestamp", "partition", "compression", "create"];

const isName = (name: unknown) => typeof name === "string" && name !== "";
const isNames = (names: unknown) => Array.isArray(names) && names.every(isName);
const isCount = (count: unknown, most: number) =>
  count === undefined || (Number.isInteger(count) && Number(count) >= 1 && Number(count) <= most);

export function checkSinkOptions({ markers = MARKERS, name, transactionTimeout }: KafkaSinkOptions): void {
  checkTopicName(markers);
  if (name !== undefined && !isName(name)) throw badOption("The `name` of a Kafka sink must be text.");
  if (!isCount(transactionTimeout, 2 ** 31 - 1)) {
    throw badOption("Kafka's `transactionTimeout` must be a whole number of milliseconds.");
  }
}

function faultOf(options: TopicOptions): string | undefined {
  const { key, value, omit, headers, timestamp, partition, compression = "none", create } = options;
  const unknown = Object.keys(options).find((name) => !NAMES.includes(name));
  if (unknown !== undefined) return `there is no option ${unknown}. Choose from ${NAMES.join(", ")}`;
  if (key !== undefined && !isName(key) && !(isNames(key) && key.length > 0))
    return "key must name a field, or be a list of fields";
  for (const [option, name] of Object.entries({ value, timestamp, partition })) {
    if (name !== undefined && !isName(name)) return `${option} must name a field`;
  }
  if (omit !== undefined && !isNames(omit)) return "omit must be a list of fields";
  if (omit !== undefined && value !== undefined) return "omit is for a row written as JSON, so it cannot go with value";
  const named = typeof headers === "object" && headers && !Array.isArray(headers) && isNames(Object.values(headers));
  if (headers !== undefined && !isName(headers) && !named)
    return 'headers must give the field for each header, as in { "trace-id": "trace" }';
  if (!COMPRESSIONS.includes(compression)) return `compression must be one of ${COMPRESSIONS.join(", ")}`;
  const { partitions, replicas } = typeof create === "object" && create ? create : ({} as NewTopic);
  if (!isCount(partitions, 2 ** 31 - 1) || !isCount(replicas, 2 ** 15 - 1))
    return "partitions and replicas must be whole numbers from 1 on";
}

export function badTopic(name: string, fault: string) {
  return badOption(`Topic ${name}: ${fault}.`);
}

export function checkTopicOptions(name: string, options: TopicOptions, markers: string): void {
  checkTopicName(name);
  const fault = name === markers ? "it holds the sink's markers, and takes no rows" : faultOf(options);
  if (fault) throw badTopic(name, fault);
}
