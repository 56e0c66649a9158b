import type { ConnectionOptions as TlsOptions } from "node:tls";
import { OnceflowError } from "../../data/errors.ts";

/** What a topic is created with. What is left out is the broker's default. */
export interface NewTopic {
  readonly partitions?: number;
  readonly replicas?: number;
  /** Such as `{ "cleanup.policy": "compact" }`. */
  readonly config?: Readonly<Record<string, string | number>>;
}

export interface KafkaPassword {
  readonly mechanism: "plain" | "scram-sha-256" | "scram-sha-512";
  readonly username: string | undefined;
  readonly password?: string;
  /** In place of `password`: a file that is read at each login. */
  readonly passwordFile?: string;
}

/** Takes one source of tokens. It is asked at each login, and so before each session of the broker ends. */
export interface KafkaBearer {
  readonly mechanism: "oauthbearer";
  readonly oauthBearerProvider?: () => Promise<{ readonly value: string }>;
  readonly token?: string;
  readonly tokenFile?: string;
  /** A shell command that prints a token. */
  readonly tokenCommand?: string;
}

export type KafkaSasl = KafkaPassword | KafkaBearer;

/** How to reach a cluster, in the shape that kafkajs takes. */
export interface KafkaConnection {
  /** Some of the cluster's brokers, as `host:port`. */
  readonly brokers: readonly string[] | undefined;
  /** `true` for TLS with Node's own certificate authorities, or the options of `tls.connect`. */
  readonly ssl?: boolean | TlsOptions;
  readonly sasl?: KafkaSasl;
}

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** Where sinks keep their markers by default. */
export const MARKERS = "onceflow-checkpoints";

const DEFAULT_PORT = 9092;

export function addressText({ host, port }: Address): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

export function badOption(message: string): OnceflowError {
  return new OnceflowError("usage", "KAFKA_BAD_OPTION", message);
}

export function seedsOf({ brokers }: KafkaConnection): Address[] {
  if (!Array.isArray(brokers) || brokers.length === 0) {
    throw badOption('Kafka needs `brokers`, a list such as ["localhost:9092"].');
  }
  return brokers.map((broker, i) => {
    const url = typeof broker === "string" ? URL.parse(`kafka://${broker.trim()}`) : null;
    if (!url?.hostname || url.pathname || url.username || url.password) {
      // The text is not repeated, since it may hold a password.
      throw badOption(`Entry ${i + 1} of Kafka's \`brokers\` is not of the form host:port.`);
    }
    return { host: url.hostname.replace(/^\[|\]$/g, ""), port: Number(url.port || DEFAULT_PORT) };
  });
}

const TOPIC_NAME = /^[\w.-]{1,249}$/;

export function checkTopicName(topic: string): void {
  if (typeof topic !== "string" || !TOPIC_NAME.test(topic)) {
    throw badOption(
      `${JSON.stringify(topic)} is no Kafka topic. A name has 1 to 249 letters, digits, dots, hyphens or underscores.`,
    );
  }
}
