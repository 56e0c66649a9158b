import { OnceflowError } from "../../data/errors.ts";
import type { Cluster, TopicInfo } from "./cluster.ts";
import { type Operation, Unsettled } from "./faults.ts";

const UNKNOWN = "KAFKA_UNKNOWN_TOPIC";
/** A topic that was created just now may not have reached every broker. */
export const SPREAD_MS = 1000;
const SUGGESTIONS = 3;

/** A topic that this run has seen before. A broker that is starting may not know it yet, so its absence is passing. */
export async function knownTopic(cluster: Cluster, name: string, operation?: Operation): Promise<TopicInfo> {
  const topic = await cluster.topic(name, operation);
  if (topic) return topic;
  throw new Unsettled(`Kafka no longer lists the topic "${name}". A broker is starting, or it was deleted.`, UNKNOWN);
}

function editDistance(a: string, b: string): number {
  let above = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 0; i < a.length; i++) {
    const row = [i + 1];
    for (let j = 0; j < b.length; j++) row.push(Math.min(row[j] + 1, above[j + 1] + 1, above[j] + +(a[i] !== b[j])));
    above = row;
  }
  return above[b.length];
}

/** The names that differ by a slip or two, or by a prefix or suffix, nearest first. */
export function nearNames(name: string, names: readonly string[]): string[] {
  const wanted = name.toLowerCase();
  return names
    .map((other) => ({ other, distance: editDistance(wanted, other.toLowerCase()) }))
    .filter(({ other, distance }) => distance <= Math.min(2, wanted.length / 3) || other.toLowerCase().includes(wanted))
    .sort((a, b) => a.distance - b.distance)
    .slice(0, SUGGESTIONS)
    .map(({ other }) => other);
}

/** Undefined if it does not exist, even after a moment. */
export function awaitTopic(cluster: Cluster, name: string, operation?: Operation): Promise<TopicInfo | undefined> {
  return cluster
    .settled(SPREAD_MS, () => knownTopic(cluster, name, operation))
    .catch((error) => {
      if (error instanceof Unsettled && error.code === UNKNOWN) return undefined;
      throw error;
    });
}

/** Checks a topic that this run has never seen, whose absence is most likely a slip in its name. */
export async function requireTopic(cluster: Cluster, name: string): Promise<void> {
  if (await awaitTopic(cluster, name)) return;
  throw await unknownTopic(cluster, name);
}

/** `more` follows the message. */
export async function unknownTopic(cluster: Cluster, name: string, more = ""): Promise<OnceflowError> {
  const near = nearNames(name, await cluster.topicNames()).map((other) => `"${other}"`);
  const advice = near.length > 0 ? `Did you mean ${near.join(" or ")}?` : "Check the name, or create the topic.";
  return new OnceflowError("usage", UNKNOWN, `Kafka has no topic "${name}". ${advice}${more}`);
}
