import { badOption, type KafkaConnection } from "./options.ts";
import { PARAMETERS, saslOf, sslOf } from "./url-security.ts";

const FORM = "Write it as kafka://host:port/topic, with commas between several brokers.";
// Not `URL`, which takes one host only.
const PARTS = /^kafka:\/\/(?:([^:/]*)(?::(.*))?@)?([^/?]*)\/?([^?]*?)\/?(?:\?(.*))?$/is;

function broker(address: string): string {
  const [, host, port = "9092"] = /^(\[[\da-f:.]+\]|[\w.-]+)(?::(\d+))?$/i.exec(address) ?? [];
  if (host && Number(port) >= 1 && Number(port) <= 65535) return `${host}:${port}`;
  // The address is not quoted: in a mistyped URL it may be the password.
  throw badOption(`The Kafka URL has a broker that is not a host and a port. ${FORM}`);
}

function unescaped(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw badOption("The Kafka URL has a % in its user or password that starts no escape. Write it as %25.");
  }
}

export interface KafkaUrl {
  readonly brokers: string[];
  readonly topic: string | undefined;
  readonly parameters: Readonly<Record<string, string | undefined>>;
  /** Reads the files and the variables that the URL calls for. The variables' names start with `prefix`. */
  connection(prefix?: string): KafkaConnection;
}

/** `own` are the parameters that it may have beside those of the connection. */
export function splitKafkaUrl(url: string, own: readonly string[] = []): KafkaUrl {
  const [, user, secret, hosts = "", topic, query] = PARTS.exec(url) ?? [];
  const brokers = hosts.split(",").map(broker);
  if (topic && !/^[\w.-]{1,249}$/.test(topic)) {
    throw badOption("The Kafka URL must name one topic: up to 249 letters, digits, dots, dashes and underscores.");
  }
  const parameters = Object.fromEntries(new URLSearchParams(query));
  const known = [...PARAMETERS, ...own];
  const unknown = Object.keys(parameters).find((name) => !known.includes(name));
  if (unknown !== undefined)
    throw badOption(`The Kafka URL takes the parameters ${known.join(", ")}, but not ${unknown}.`);

  function connection(prefix = "KAFKA"): KafkaConnection {
    const address = { brokers, ssl: sslOf(parameters, prefix) };
    if (user === undefined && parameters.sasl === undefined) return address;
    const sasl = saslOf(parameters, prefix, user && unescaped(user), secret && unescaped(secret));
    if (address.ssl || parameters.ssl === "false" || sasl.mechanism.startsWith("scram")) return { ...address, sasl };
    throw badOption(
      `sasl=${sasl.mechanism} sends its secret as it is. Add ssl=true to the Kafka URL, or ssl=false if the broker has no TLS.`,
    );
  }
  return { brokers, topic: topic || undefined, parameters, connection };
}

/** A source's URL. With `many`, a pattern names the topics and the URL names none. */
export function parseKafkaUrl(url: string, many = false): KafkaConnection & { readonly topic?: string } {
  const { topic, connection } = splitKafkaUrl(url);
  if (many && topic) throw badOption("With --topics, the Kafka URL names no topic: write kafka://host:port.");
  if (!many && !topic) throw badOption(`The Kafka URL names no topic. ${FORM} For many topics, pass --topics.`);
  return { ...connection(), topic };
}
