import type { KafkaConnection } from "../../clients/kafka/options.ts";
import { usageError } from "../exit.ts";

const FORM = "Write it as kafka://host:port/topic, with commas between several brokers.";
const MECHANISMS = ["plain", "scram-sha-256", "scram-sha-512"] as const;
// Not `URL`, which takes one host only.
const PARTS = /^kafka:\/\/(?:([^:/]*)(?::(.*))?@)?([^/?]*)\/?([^?]*?)\/?(?:\?(.*))?$/is;

function broker(address: string): string {
  const [, host, port = "9092"] = /^(\[[\da-f:.]+\]|[\w.-]+)(?::(\d+))?$/i.exec(address) ?? [];
  if (host && Number(port) >= 1 && Number(port) <= 65535) return `${host}:${port}`;
  // The address is not quoted: in a mistyped URL it may be the password.
  throw usageError(`The Kafka URL has a broker that is not a host and a port. ${FORM}`);
}

function unescaped(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw usageError("The Kafka URL has a % in its user or password that starts no escape. Write it as %25.");
  }
}

/** With `many`, a pattern names the topics and the URL names none. */
export function parseKafkaUrl(url: string, many = false): KafkaConnection & { readonly topic?: string } {
  const [, user, secret, hosts = "", topic, query] = PARTS.exec(url) ?? [];
  const brokers = hosts.split(",").map(broker);
  if (many && topic) throw usageError("With --topics, the Kafka URL names no topic: write kafka://host:port.");
  if (!many && !topic) throw usageError(`The Kafka URL names no topic. ${FORM} For many topics, pass --topics.`);
  if (!many && !/^[\w.-]{1,249}$/.test(topic)) {
    throw usageError("The Kafka URL must name one topic: up to 249 letters, digits, dots, dashes and underscores.");
  }

  const { ssl = "false", sasl, ...others } = Object.fromEntries(new URLSearchParams(query));
  const [unknown] = Object.keys(others);
  if (unknown !== undefined) throw usageError(`The Kafka URL takes the parameters ssl and sasl, but not ${unknown}.`);
  if (ssl !== "true" && ssl !== "false") throw usageError("In the Kafka URL, ssl is either true or false.");
  const address = { brokers, topic: topic || undefined, ssl: ssl === "true" };
  if (user === undefined && sasl === undefined) return address;

  const mechanism = MECHANISMS.find((name) => name === sasl?.toLowerCase());
  const password = secret === undefined ? process.env.KAFKA_PASSWORD : unescaped(secret);
  if (!user || !mechanism || !password) {
    throw usageError(
      `Signing in to Kafka takes a user, a mechanism (${MECHANISMS.join(", ")}) and a password, as in ` +
        "kafka://user@host:9093/topic?ssl=true&sasl=plain with the password in KAFKA_PASSWORD or in the URL.",
    );
  }
  return { ...address, sasl: { mechanism, username: unescaped(user), password } };
}
