import type { ConnectionOptions as TlsOptions } from "node:tls";
import { OnceflowError } from "../../data/errors.ts";
import type { ConnectionOptions, SASLOptions } from "./library.ts";

export type KafkaSasl =
  | {
      readonly mechanism: "plain" | "scram-sha-256" | "scram-sha-512";
      readonly username: string | undefined;
      readonly password: string | undefined;
    }
  | { readonly mechanism: "oauthbearer"; readonly oauthBearerProvider: () => Promise<{ readonly value: string }> };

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

/** A broker refuses a bearer token with an explanation, and not with an error code. */
export class TokenRefused extends Error {}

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

function saslOf(sasl: KafkaSasl): SASLOptions {
  const mechanism = String(sasl.mechanism).toUpperCase();
  if (mechanism === "OAUTHBEARER") {
    if (!("oauthBearerProvider" in sasl)) throw badOption("SASL oauthbearer needs an `oauthBearerProvider`.");
    return {
      mechanism,
      token: async () => (await sasl.oauthBearerProvider()).value,
      authBytesValidator: (answer, done) => (answer.length > 0 ? done(new TokenRefused()) : done(null, answer)),
    };
  }
  if (mechanism !== "PLAIN" && mechanism !== "SCRAM-SHA-256" && mechanism !== "SCRAM-SHA-512") {
    throw badOption(
      `The SASL mechanism "${sasl.mechanism}" is not supported. Use plain, scram-sha-256, scram-sha-512 or oauthbearer.`,
    );
  }
  if (!("username" in sasl) || !sasl.username || !sasl.password) {
    throw badOption(`SASL ${sasl.mechanism} needs a \`username\` and a \`password\`.`);
  }
  return { mechanism, username: sasl.username, password: sasl.password };
}

export function securityOf({ ssl, sasl }: KafkaConnection): ConnectionOptions {
  return {
    tls: ssl === true ? {} : ssl || undefined,
    // Renewing a session only before a request keeps it from cutting in on a fetch that waits.
    sasl: sasl && { ...saslOf(sasl), lazyReauthentication: true },
  };
}
