import type { KafkaConnection } from "../../clients/kafka/options.ts";
import { usageError } from "../exit.ts";
import { PARAMETERS, saslOf, sslOf } from "./kafka-security.ts";

const FORM = "Write it as kafka://host:port/topic, with commas between several brokers.";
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

  const parameters = Object.fromEntries(new URLSearchParams(query));
  const unknown = Object.keys(parameters).find((name) => !PARAMETERS.includes(name));
  if (unknown !== undefined)
    throw usageError(`The Kafka URL takes the parameters ${PARAMETERS.join(", ")}, but not ${unknown}.`);
  const address = { brokers, topic: topic || undefined, ssl: sslOf(parameters) };
  if (user === undefined && parameters.sasl === undefined) return address;
  const sasl = saslOf(parameters, user && unescaped(user), secret && unescaped(secret));
  if (address.ssl || parameters.ssl === "false" || sasl.mechanism.startsWith("scram")) return { ...address, sasl };
  throw usageError(
    `sasl=${sasl.mechanism} sends its secret as it is. Add ssl=true to the Kafka URL, or ssl=false if the broker has no TLS.`,
  );
}
